"""The search for a sparse graph: preheating, mutation, training and selection."""
