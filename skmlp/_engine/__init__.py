"""The engines: they compute outputs, gradients and updates, and decide nothing."""
