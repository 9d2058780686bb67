"""WGSL compute shaders on wgpu."""

import sys

from twinshade.backends.common import gl_binding
from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.plan import Target

from .target import WebGPUTarget

HELP = (
    "WebGPU needs a Vulkan, Metal or Direct3D 12 driver. On Debian or Ubuntu: "
    "sudo apt-get install mesa-vulkan-drivers libvulkan1"
)


def portable_target() -> Target:
    return WebGPUTarget()


def list_devices() -> list[DeviceInfo]:
    from .adapters import adapters

    return [info for info, _ in adapters()]


def open_device(info: DeviceInfo) -> Device:
    from .device import WebGPUDevice

    with gl_binding.set_aside():
        return WebGPUDevice(info)


def borrow(handle: object) -> Device | None:
    if "wgpu" not in sys.modules or not isinstance(handle, sys.modules["wgpu"].GPUDevice):
        return None
    from .borrowed import BorrowedWebGPU

    return BorrowedWebGPU(handle)
