"""Functions of functions: tracing and replay, gradients, and precision."""
