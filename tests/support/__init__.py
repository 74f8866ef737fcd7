"""What the tests share: descriptions of calls, memory layouts, and checks against the oracle."""
