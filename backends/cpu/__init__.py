"""The same kernels evaluated by NumPy, for machines with no driver."""

import numpy as np

from twinshade.shared.contract.device import Device, DeviceInfo
from twinshade.shared.contract.plan import Target

from .device import CPUDevice, CPUTarget

HELP = "The cpu backend needs only NumPy."


def portable_target() -> Target:
    return CPUTarget()


def list_devices() -> list[DeviceInfo]:
    return [DeviceInfo("cpu", 0, "NumPy", f"NumPy {np.__version__}", hardware=False)]


def open_device(info: DeviceInfo) -> Device:
    return CPUDevice(info)


def borrow(handle: object) -> Device | None:
    return None
