"""The ways to lower a run's loss, one to a file."""
