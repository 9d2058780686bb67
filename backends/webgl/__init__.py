"""GLSL ES 3.00 fragment programs over packed textures, on a headless moderngl context."""

import sys

from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.plan import Target

from .capabilities import LLVMPIPE
from .target import WebGLTarget

HELP = "WebGL needs an OpenGL 3.3 driver, and EGL on Linux. On Debian or Ubuntu: sudo apt-get install libegl1 libgl1"


def portable_target() -> Target:
    return WebGLTarget()


def llvmpipe_target() -> Target:
    """For a browser that draws with Mesa's software driver."""
    return WebGLTarget(LLVMPIPE)


def list_devices() -> list[DeviceInfo]:
    from .context import devices

    return list(devices())


def open_device(info: DeviceInfo) -> Device:
    from .context import create
    from .device import WebGLDevice
    from .llvmpipe import LlvmpipeDevice

    return (LlvmpipeDevice if "llvmpipe" in info.name else WebGLDevice)(info, create(info.index))


def borrow(handle: object) -> Device | None:
    if "moderngl" not in sys.modules or not isinstance(handle, sys.modules["moderngl"].Context):
        return None
    from .borrowed import BorrowedWebGL

    return BorrowedWebGL(handle)
