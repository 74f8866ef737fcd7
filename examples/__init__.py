"""tensormove inside models written by others. Each script runs by itself, with random weights."""
