"""A fitted model: its trained networks, and how their outputs become predictions."""
