"""Headless OpenGL contexts: EGL on Linux, the platform's own elsewhere."""

import itertools
import sys
import threading
from concurrent.futures import Future
from functools import cache
from typing import Any

import moderngl

from twinshade.backends.common import gl_binding
from twinshade.shared.contract.device import DeviceInfo

_SOFTWARE = ("llvmpipe", "softpipe", "swiftshader", "software", "basic render", "gdi generic")
_SHOWN = ("GL_MAX_TEXTURE_SIZE", "GL_MAX_DRAW_BUFFERS", "GL_MAX_TEXTURE_IMAGE_UNITS")


def create(index: int) -> Any:
    """A new context, which any thread may enter for as long as the process lasts."""
    if sys.platform != "win32":
        return _create_aside(index)
    # Here a context draws through a hidden window, which Windows destroys when the thread that made it ends.
    made: Future[Any] = Future()

    def own_window() -> None:
        try:
            made.set_result(_create_aside(index))
        except Exception as error:
            made.set_exception(error)
        else:
            threading.Event().wait()

    threading.Thread(target=own_window, name="twinshade-window", daemon=True).start()
    return made.result()


def _create_aside(index: int) -> Any:
    """The thread's current context, and the one that moderngl.get_context gives, stay as they were."""
    default = moderngl._store.default_context
    with gl_binding.set_aside():
        try:
            return _create(index)
        finally:
            # A new context is current. Its `__exit__` cannot end that: on macOS and Windows it restores
            # a pointer that only `__enter__` initialises.
            gl_binding.release_current()
            moderngl._store.default_context = default


def _create(index: int) -> Any:
    if sys.platform != "linux":
        return moderngl.create_context(standalone=True)
    # Naming the libraries spares glcontext a search that starts other programs.
    settings = {"standalone": True, "backend": "egl", "device_index": index, "libegl": "libEGL.so.1"}
    try:
        return moderngl.create_context(libgl="libGL.so.1", **settings)
    except Exception as error:  # glcontext raises nothing narrower
        if "libGL" not in str(error):
            raise
        return moderngl.create_context(libgl="libOpenGL.so.0", **settings)


def describe(context: Any, index: int) -> DeviceInfo:
    name = context.info["GL_RENDERER"]
    hardware = not any(word in name.lower() for word in _SOFTWARE)
    limits = {limit: context.info[limit] for limit in _SHOWN}
    return DeviceInfo("webgl", index, name, f"OpenGL {context.info['GL_VERSION']}", hardware, limits)


@cache
def devices() -> tuple[DeviceInfo, ...]:
    """Every device that gives a context, hardware first. Raises the first failure if there is none."""
    found, failures = [], []
    for index in itertools.count() if sys.platform == "linux" else [0]:
        try:
            context = _create_aside(index)  # on this thread, which releases it
        except Exception as error:
            failures.append(error)
            if "device index" in str(error) or len(failures) > 8:
                break
            continue
        with gl_binding.set_aside():
            with context:
                found.append(describe(context, index))
            context.release()
    if not found:
        raise failures[0]
    return tuple(sorted(found, key=lambda info: not info.hardware))
