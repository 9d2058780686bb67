"""What a device offers when it belongs to an application: copies to and from that application's resources."""

from abc import abstractmethod
from itertools import count
from typing import Any, NamedTuple

from twinshade.shared.contract.device import Device
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ShapeError

indices = count(-1, -1)  # for a DeviceInfo: distinct, and none that TWINSHADE_DEVICE can name


class Picture(NamedTuple):
    """A two-dimensional texture, whose rows lie `pitch` elements apart once they are copied to a block."""

    height: int
    width: int
    channels: int
    dtype: DType
    pitch: int


class BorrowedDevice(Device):
    """Each method checks the application's resource before it touches it. `op` names the user's call."""

    @abstractmethod
    def buffer_bytes(self, op: str, buffer: Any, writing: bool) -> int:
        """The size of a buffer that can be read, or written."""

    @abstractmethod
    def picture(self, op: str, texture: Any, writing: bool) -> Picture:
        """The look of a texture that can be read, or written."""

    @abstractmethod
    def new_buffer(self, nbytes: int) -> Any: ...

    @abstractmethod
    def new_texture(self, height: int, width: int, channels: int, dtype: DType) -> Any: ...

    @abstractmethod
    def copy_from_buffer(self, buffer: Any, offset: int, nbytes: int, block: Any) -> None: ...

    @abstractmethod
    def copy_to_buffer(self, block: Any, buffer: Any, offset: int, nbytes: int) -> None: ...

    @abstractmethod
    def copy_from_texture(self, texture: Any, picture: Picture, block: Any) -> None: ...

    @abstractmethod
    def copy_to_texture(self, block: Any, texture: Any, picture: Picture) -> None: ...

    def check_sides(self, height: int, width: int, most: int) -> None:
        if not 0 < min(height, width) <= max(height, width) <= most:
            raise ShapeError(f"to_texture: this device's textures have sides of 1 to {most}, not {height} by {width}")
