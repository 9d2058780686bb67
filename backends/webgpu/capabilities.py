"""What the schedules may know about a device."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Capabilities:
    """The defaults are those that the WebGPU standard guarantees, on hardware."""

    hardware: bool = True
    binding_bytes: int = 2**27
    workgroup_bytes: int = 2**14
    workgroup_threads: int = 256
    grid_side: int = 65535
