"""The NumPy-style namespace, by family. Each function checks its arguments and applies ops."""
