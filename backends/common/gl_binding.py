"""Which OpenGL context is current on this thread, asked of the window system itself.

moderngl cannot tell, and leaving one of its EGL contexts restores nothing. An application whose context
we displaced would go on without an error, reading garbage.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from twinshade.shared.errors import BackendError

Handles = tuple[int | None, ...]


class WindowSystem(NamedTuple):
    """The functions that read a thread's context, with its display and surfaces, and the one that sets them."""

    context: Callable[[], int | None]
    others: Callable[[], Handles]
    make_current: Callable[..., Any]  # takes the others and then the context; true if it worked
    kept: int = 0  # how many of the others must still be given in order to release a context


class Binding(NamedTuple):
    """A context as it was current on some thread."""

    system: WindowSystem
    context: int
    others: Handles

    def bind(self) -> bool:
        return bool(self.system.make_current(*self.others, self.context))

    def release(self) -> None:
        kept = self.system.kept
        self.system.make_current(*self.others[:kept], *[None] * (len(self.others) - kept + 1))


def _function(library: Any, name: str, arguments: Sequence[Any] = (), result: Any = ctypes.c_void_p) -> Any:
    function = library[name]
    function.argtypes, function.restype = arguments, result
    return function


def _setter(library: Any, name: str, handles: int) -> Any:
    return _function(library, name, [ctypes.c_void_p] * handles, ctypes.c_int)


def _egl() -> WindowSystem:
    egl = ctypes.CDLL("libEGL.so.1")
    display, surface = _function(egl, "eglGetCurrentDisplay"), _function(egl, "eglGetCurrentSurface", [ctypes.c_int])
    draw, read = 0x3059, 0x305A
    context, make_current = _function(egl, "eglGetCurrentContext"), _setter(egl, "eglMakeCurrent", 4)
    return WindowSystem(context, lambda: (display(), surface(draw), surface(read)), make_current, kept=1)


def _glx() -> WindowSystem:
    glx = ctypes.CDLL("libGL.so.1")
    getters = [_function(glx, f"glXGetCurrent{name}") for name in ("Display", "Drawable", "ReadDrawable")]
    context, make_current = _function(glx, "glXGetCurrentContext"), _setter(glx, "glXMakeContextCurrent", 4)
    return WindowSystem(context, lambda: tuple(get() for get in getters), make_current, kept=1)


def _wgl() -> WindowSystem:
    wgl = ctypes.WinDLL("opengl32")  # type: ignore[attr-defined]
    surface = _function(wgl, "wglGetCurrentDC")
    return WindowSystem(_function(wgl, "wglGetCurrentContext"), lambda: (surface(),), _setter(wgl, "wglMakeCurrent", 2))


def _cgl() -> WindowSystem:
    cgl = ctypes.CDLL("/System/Library/Frameworks/OpenGL.framework/OpenGL")
    error_of = _setter(cgl, "CGLSetCurrentContext", 1)
    return WindowSystem(_function(cgl, "CGLGetCurrentContext"), tuple, lambda context: not error_of(context))


@cache
def _window_systems() -> list[WindowSystem]:
    found = []
    for load in {"win32": [_wgl], "darwin": [_cgl]}.get(sys.platform, [_egl, _glx]):
        try:
            found.append(load())
        except (OSError, AttributeError):  # it is not installed, so none of its contexts can be current
            continue
    return found


def current_binding() -> Binding | None:
    for system in _window_systems():
        if context := system.context():
            return Binding(system, context, system.others())
    return None


def release_current() -> None:
    """Leave this thread with no context."""
    if binding := current_binding():
        binding.release()


@contextmanager
def set_aside() -> Iterator[None]:
    """Start with no context current, and end with the one that was. EGL refuses to displace a GLX context."""
    previous = current_binding()
    if previous is None:
        yield
        return
    previous.release()
    try:
        yield
    finally:
        previous.bind()


@contextmanager
def made_current(binding: Binding) -> Iterator[None]:
    """Work on an application's context, whether or not it is the current one."""
    if binding.system.context() == binding.context:
        yield
        return
    with set_aside():
        if not binding.bind():
            raise BackendError(
                "webgl: the application's context cannot be made current here; use it on the thread that holds it"
            )
        try:
            yield
        finally:
            binding.release()
