"""Seeded random numbers, with the same bits on every backend.

A draw depends on its key alone. Keys are ordinary arrays, so a jitted function takes one as an argument.
"""

from twinshade.random.distributions import bernoulli, categorical, integers, normal, permutation, uniform
from twinshade.random.generator import Generator, default_rng
from twinshade.random.keys import bits, fold_in, key, split
from twinshade.random.legacy import choice, rand, randint, randn, random, seed

__all__ = [
    "Generator",
    "bernoulli",
    "bits",
    "categorical",
    "choice",
    "default_rng",
    "fold_in",
    "integers",
    "key",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "split",
    "uniform",
]
