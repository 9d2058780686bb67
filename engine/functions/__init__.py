"""The NumPy-style namespace, by family. Each function checks its arguments and applies ops."""

from twinshade.functions import indexing as indexing  # has no public name to be imported by; `Array` forwards to it
