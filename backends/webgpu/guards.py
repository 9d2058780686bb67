"""What surrounds every use of wgpu: our errors in place of its own, and the thread's GL context kept as it was."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import wgpu

from twinshade.backends.common import gl_binding
from twinshade.shared.errors import BackendError, DeviceLostError, OutOfMemoryError


def check_lost(error: Exception) -> None:
    """wgpu reports a lost device only in the text of later errors."""
    if "device is lost" in str(error).lower():
        raise DeviceLostError("webgpu: the device was lost; new work will open it again") from None


class _OurErrors(AbstractContextManager[Any]):
    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, wgpu.GPUError):
            check_lost(error)
            ours = OutOfMemoryError if "enough memory" in str(error).lower() else BackendError
            raise ours(f"webgpu: {error}") from None


OUR_ERRORS = _OurErrors()


@contextmanager
def through_gl() -> Iterator[None]:
    """wgpu's GL backend makes a context of its own current, and puts nothing back."""
    with gl_binding.set_aside(), OUR_ERRORS:
        yield


@cache
def guard_finalizers() -> None:
    """It does the same whenever one of its objects is dropped, which the collector may do in the middle of a draw."""
    for kind in (wgpu.GPUObjectBase, wgpu.GPUAdapter):
        kind.__del__ = _guarded(kind.__del__)


def _guarded(finalize: Callable[[Any], None]) -> Callable[[Any], None]:
    is_exiting = sys.is_finalizing  # held here, since modules are emptied at exit

    def guarded(resource: Any) -> None:
        if is_exiting():
            finalize(resource)
            return
        with gl_binding.set_aside():
            finalize(resource)

    return guarded
