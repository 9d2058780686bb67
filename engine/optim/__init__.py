"""Optimisers as pure functions, schedules for their learning rates, and the clipping of gradients."""

from twinshade.optim.clipping import clip_by_norm, clip_by_value, global_norm
from twinshade.optim.optimizers import SGD, Adam, AdamW, Optimizer
from twinshade.optim.rates import cosine_decay, exponential_decay, linear_decay, step_decay, warmup

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
__all__ += ["clip_by_norm", "clip_by_value", "global_norm"]
__all__ += ["cosine_decay", "exponential_decay", "linear_decay", "step_decay", "warmup"]
