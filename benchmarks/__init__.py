"""Speed of tensormove beside PyTorch and a plain copy. See `python -m benchmarks --help`."""
