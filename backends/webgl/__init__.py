"""GLSL ES 3.00 fragment programs over packed textures, on a headless moderngl context."""

import sys

from twinshade.backends.webgl.target import WebGLTarget
from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.plan import Target

HELP = "WebGL needs an OpenGL 3.3 driver, and EGL on Linux. On Debian or Ubuntu: sudo apt-get install libegl1 libgl1"


def portable_target() -> Target:
    return WebGLTarget()


def list_devices() -> list[DeviceInfo]:
    from .context import devices

    return list(devices())


def open_device(info: DeviceInfo) -> Device:
    from .context import create
    from .device import WebGLDevice

    return WebGLDevice(info, create(info.index))


def borrow(handle: object) -> Device | None:
    if "moderngl" not in sys.modules or not isinstance(handle, sys.modules["moderngl"].Context):
        return None
    from .borrowed import BorrowedWebGL

    return BorrowedWebGL(handle)
