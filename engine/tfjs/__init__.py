"""TF.js's kernels, by their own names and conventions, as a table over the public functions."""

from twinshade.tfjs.table import kernel_names, run_kernel

__all__ = ["kernel_names", "run_kernel"]
