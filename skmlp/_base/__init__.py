"""What every layer may use: checks, types, version numbers and small utilities."""
