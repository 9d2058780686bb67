"""Sharing a device with a renderer, so that its buffers and textures become arrays and back without the host.

An array's value never changes, whereas a renderer's resources do. So each crossing is one copy on the device.
"""

import threading
from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from twinshade import backends
from twinshade import functions as xp
from twinshade.core import context
from twinshade.core.arrays import Array, ArrayLike, as_array
from twinshade.core.evaluation import buffer_on, evaluate
from twinshade.core.graph import Node
from twinshade.runtime import settings
from twinshade.runtime.choice import Choice, choosing
from twinshade.runtime.housekeeping import forget_traces
from twinshade.runtime.runtime import Buffer, Runtime, check_process, runtimes
from twinshade.shared import dtypes
from twinshade.shared.contract.borrowed import BorrowedDevice, Picture
from twinshade.shared.contract.layout import Layout
from twinshade.shared.definitions.op import Spec
from twinshade.shared.dtypes import DType
from twinshade.shared.errors import ArgumentError, DeviceLostError, DTypeError, ShapeError, TraceError
from twinshade.shared.shapes import as_shape, integer
from twinshade.transforms.backward import alias

__all__ = ["SharedDevice", "attach"]

_attached: dict[int, "SharedDevice"] = {}  # by the id of the application's object, which each keeps alive
_attaching = threading.Lock()


class SharedDevice(Choice):
    """An application's device, from `attach`. Give it to `ts.use_backend` or `ts.set_backend` to compute there."""

    def __init__(self, device: BorrowedDevice) -> None:
        super().__init__(device.info.backend, str(device.info.index))
        self._device = device
        self._runtime = runtimes[device.info] = Runtime(device)

    def runtime(self) -> Runtime:
        if self._device.lost:
            raise DeviceLostError(f"{self._device.info} was detached, released or lost; attach a device again")
        return self._runtime

    def from_buffer(self, buffer: Any, shape: Any = None, dtype: Any = np.float32, offset: int = 0) -> Array:
        """What a buffer holds now, from the byte `offset` on. Without a `shape`, it is all of that as one axis."""
        op, offset = "from_buffer", integer("from_buffer", "offset", offset, 0)
        element = _plain(op, dtypes.canonical(dtype, op))
        if element.itemsize != np.dtype(dtype).itemsize:
            raise DTypeError(f"{op}: elements have at most 32 bits, so the buffer cannot be read as {np.dtype(dtype)}")
        with self.runtime():
            room = self._device.buffer_bytes(op, buffer, writing=False) - offset
            spec = Spec(as_shape(op, max(room, 0) // element.itemsize if shape is None else shape), element)
            nbytes = _check_room(op, spec, room)
            return self._receive(op, spec, lambda block: self._device.copy_from_buffer(buffer, offset, nbytes, block))

    def from_texture(self, texture: Any) -> Array:
        """What a texture's first level holds now, as (height, width, channels). Normalised formats give integers."""
        with self.runtime(), choosing(self):
            picture = self._device.picture("from_texture", texture, writing=False)
            spec = Spec((picture.height, picture.pitch), dtypes.canonical(picture.dtype))
            rows = self._receive("from_texture", spec, lambda b: self._device.copy_from_texture(texture, picture, b))
            return xp.reshape(rows[:, : picture.width * picture.channels], picture[:3])

    def to_buffer(self, x: ArrayLike, out: Any = None, offset: int = 0) -> Any:
        """Copy the elements, in row-major order, to the byte `offset` of `out` or of a new buffer, and return it."""
        op, offset = "to_buffer", integer("to_buffer", "offset", offset, 0)
        x = as_array(x, op)
        spec = Spec(x.shape, _plain(op, x.dtype))
        if out is None and not x.size:
            raise ShapeError(f"{op}: an array of shape {x.shape} is empty, and a buffer cannot be")
        stored = self._stored(op, x) if x.size else None
        with self.runtime():
            if out is None:
                out = self._device.new_buffer(offset + x.size * x.dtype.itemsize)
            nbytes = _check_room(op, spec, self._device.buffer_bytes(op, out, writing=True) - offset)
            if stored is not None:
                self._device.copy_to_buffer(stored.lease.block, out, offset, nbytes)
        return out

    def to_texture(self, x: ArrayLike, out: Any = None) -> Any:
        """Copy (height, width) or (height, width, channels) elements to `out` or a new texture, and return it."""
        op = "to_texture"
        x = as_array(x, op)
        if x.ndim not in (2, 3) or not x.size:
            raise ShapeError(f"{op}: a texture holds (height, width) or (height, width, channels), not {x.shape}")
        height, width, channels = (*x.shape, 1)[:3]
        _refuse_tracing(op)
        with self.runtime():
            if out is None:
                out = self._device.new_texture(height, width, channels, _plain(op, x.dtype))
            picture = self._device.picture(op, out, writing=True)
        _check_picture(op, x, (height, width, channels), picture)
        with choosing(self):
            rows, spare = xp.reshape(x, (height, width * channels)), picture.pitch - width * channels
            stored = self._stored(op, xp.pad(rows, ((0, 0), (0, spare))) if spare else x)
        with self.runtime():
            self._device.copy_to_texture(stored.lease.block, out, picture)
        return out

    def detach(self) -> None:
        """Free our programs and pooled memory, and let go of the device. Arrays that live only on it are lost."""
        with _attaching:
            if not self._device.lost:
                forget_traces()
                with self._runtime:
                    self._runtime.forget()
                    self._device.free([])
                self._device.lost = True
            _forget_lost()

    def _receive(self, op: str, spec: Spec, fill: Callable[[Any], None]) -> Array:
        _refuse_tracing(op)
        layout = Layout.flat(prod(spec.shape))
        if not layout.size:
            return as_array(np.empty(*spec), op)
        self._runtime.pool.settle(settings.current.pool_bytes)
        lease = self._runtime.pool.take(self._device.target.storage(spec.dtype, layout.quads))
        fill(lease.block)
        node = Node(spec, self)
        node.settle(self._runtime, Buffer(lease, layout))
        return Array(node)

    def _stored(self, op: str, x: Array) -> Buffer:
        """The elements on this device, with no padding between them."""
        _refuse_tracing(op)
        evaluate([x._node])
        buffer = buffer_on(self.runtime(), x._node)
        if buffer.layout.is_flat:
            return buffer
        with choosing(self):
            return self._stored(op, alias(xp.reshape(x, (-1,))))


def _refuse_tracing(op: str) -> None:
    if context.current().tracing:
        raise TraceError(f"{op}: jit would copy once and never again; call it outside, and pass arrays in and out")


def _plain(op: str, dtype: DType) -> DType:
    if dtype.kind in "bc":
        raise DTypeError(f"{op}: {dtype} has no form that renderers share; use uint8 for bools, float32 for complex")
    return dtype


def _check_room(op: str, spec: Spec, room: int) -> int:
    nbytes = prod(spec.shape) * spec.dtype.itemsize
    if nbytes > room:
        raise ShapeError(f"{op}: {spec.dtype} {spec.shape} takes {nbytes:,} bytes, but the buffer has {room:,} left")
    return nbytes


def _check_picture(op: str, x: Array, shape: tuple[int, ...], picture: Picture) -> None:
    if shape != picture[:3]:
        raise ShapeError(f"{op}: the texture holds shape {picture[:3]}, not {x.shape}")
    if x.dtype != picture.dtype:
        raise DTypeError(f"{op}: the texture holds {picture.dtype}, not {x.dtype}; convert the array with astype")


def _forget_lost() -> None:
    for key, shared in list(_attached.items()):
        if shared._device.lost:
            del _attached[key], runtimes[shared._device.info]


def _borrow(device: Any) -> BorrowedDevice:
    for name in backends.NAMES:
        if isinstance(borrowed := backends.get(name).borrow(device), BorrowedDevice):
            return borrowed
    raise ArgumentError(f"attach: give a wgpu.GPUDevice or a moderngl.Context, not {type(device).__name__}")


def attach(device: Any) -> SharedDevice:
    """Compute on an application's own `wgpu.GPUDevice` or `moderngl.Context`, whose state stays as it was left.

    >>> import wgpu
    >>> device = wgpu.gpu.request_adapter_sync().request_device_sync()
    >>> buffer = device.create_buffer_with_data(data=np.float32([1, 2]), usage="COPY_SRC")
    >>> shared = ts.interop.attach(device)
    >>> with ts.use_backend(shared):
    ...     doubled = shared.to_buffer(shared.from_buffer(buffer) * 2)
    >>> device.queue.read_buffer(doubled).cast("f").tolist()
    [2.0, 4.0]
    >>> shared.detach()
    """
    check_process()
    with _attaching:
        _forget_lost()
        if id(device) not in _attached:
            _attached[id(device)] = SharedDevice(_borrow(device))
        return _attached[id(device)]
