"""What macOS and Windows do to OpenGL: a stand-in for their contexts, and Mesa limited to Apple's version."""

import sys
import threading
from types import SimpleNamespace

import moderngl
import pytest
from support import run_python

from twinshade.backends.common import gl_binding
from twinshade.backends.webgl import context


class Platform(threading.local):
    """The context that is current on each thread, as CGL and WGL keep it."""

    current = None

    def make_current(self, handle):
        is_taken = handle is not None and handle.holder not in (None, threading.current_thread())
        if self.current is not None:
            self.current.holder = None
        self.current = None if is_taken or (handle is not None and not handle.is_alive()) else handle
        if self.current is not None:
            self.current.holder = threading.current_thread()
        return self.current is handle


class Context:
    """As glcontext's darwin.cpp and wgl.cpp: current once made, and leaving restores what entering saved."""

    def __init__(self, platform, has_window):
        self.platform, self.holder, self.is_released = platform, None, False
        self.window_thread = threading.current_thread() if has_window else None
        platform.make_current(self)

    def is_alive(self):
        return not self.is_released and (self.window_thread is None or self.window_thread.is_alive())

    def __enter__(self):
        self.old_context = self.platform.current
        self.platform.make_current(self)  # a failure is ignored

    def __exit__(self, *_):
        self.platform.make_current(self.old_context)  # which nothing but entering initialises

    @property
    def info(self):
        assert self.platform.current is self
        return {"GL_RENDERER": "A card", "GL_VERSION": "4.1"} | dict.fromkeys(context._SHOWN, 8)

    def release(self):
        assert self.window_thread in (None, threading.current_thread()), "only its own thread can destroy a window"
        self.platform.make_current(None)
        self.is_released = True


@pytest.fixture(params=["darwin", "win32"])
def platform(request, monkeypatch):
    platform = Platform()
    system = gl_binding.WindowSystem(lambda: platform.current, tuple, platform.make_current)
    monkeypatch.setattr(gl_binding, "_window_systems", lambda: [system])
    monkeypatch.setattr(context, "sys", SimpleNamespace(platform=request.param))
    monkeypatch.setattr(moderngl, "create_context", lambda standalone: Context(platform, request.param == "win32"))
    return platform


@pytest.mark.parametrize("has_own", [False, True])
def test_listing_and_opening_leave_the_current_context(platform, has_own):
    own = Context(platform, has_window=False) if has_own else None
    assert [info.name for info in context.devices.__wrapped__()] == ["A card"]
    assert platform.current is own
    made = context.create(0)
    assert platform.current is own
    with made:
        assert platform.current is made


def test_a_context_outlives_the_thread_that_asked_for_it(platform):
    made = []
    thread = threading.Thread(target=lambda: made.append(context.create(0)))
    thread.start()
    thread.join()
    with made[0]:
        assert platform.current is made[0]


def test_a_refused_context_raises_and_is_not_left_current(platform, monkeypatch):
    def too_old(standalone):
        Context(platform, has_window=False)
        raise ValueError("Requested OpenGL version 330, got version 210")

    monkeypatch.setattr(moderngl, "create_context", too_old)
    with pytest.raises(ValueError, match="got version 210"):
        context.create(0)
    assert platform.current is None


@pytest.mark.skipif(sys.platform != "linux", reason="limits the driver through Mesa's variables")
def test_programs_run_as_330_core():
    code = """
        import os, moderngl
        from twinshade.testing.cases import family_cases

        mesa = [info for info in ts.devices() if info.backend == "webgl" and "Mesa" in info.driver]
        if not mesa:
            raise SystemExit(print("no Mesa"))
        os.environ["TWINSHADE_DEVICE"] = str(mesa[0].index)
        headers, compile_program = set(), moderngl.Context.program

        def program(self, *sources):
            headers.update(line for source in sources for line in source.splitlines() if line.startswith("#version"))
            return compile_program(self, *sources)

        moderngl.Context.program = program
        for family in ("elementwise", "indexing", "layers", "ordering", "products", "statistics"):
            for case in list(family_cases(family))[::12]:
                report, differences = case.run(["webgl"])
                assert report.ok and all(found.ok for found in differences["webgl"]), f"{case.name}: {report}"
        print(*headers)
    """
    printed = run_python(
        code,
        timeout=600,
        MESA_GL_VERSION_OVERRIDE="4.1",
        MESA_GLSL_VERSION_OVERRIDE="410",
        MESA_EXTENSION_OVERRIDE="-GL_ARB_ES3_compatibility",
    ).stdout.strip()
    if printed == "no Mesa":
        pytest.skip("needs one of Mesa's drivers")
    assert printed == "#version 330 core"
