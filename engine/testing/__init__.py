"""Checks for users' own tests."""

from .harness import assert_parity

__all__ = ["assert_parity"]
