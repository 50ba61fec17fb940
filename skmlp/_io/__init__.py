"""What is saved: the schema of models and runs, checkpoint files, and their fingerprints."""
