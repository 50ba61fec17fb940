"""Training: batches, validation, stopping, attempts and members. It sees only matrices."""
