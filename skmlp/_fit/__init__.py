"""One call of ``fit``: from a dataset and parameters to tasks, and from members to a model."""
