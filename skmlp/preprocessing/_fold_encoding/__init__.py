"""Encode a table for one fold at a time, so that no held-out target reaches the inputs."""
