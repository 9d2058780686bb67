"""Everything private to wgpu that we call, each with a public way to do the same.

wgpu's Python layer costs more per launch than a small kernel takes, and waits for a mapping through a
second thread. On the versions that we have read, these go to its C interface instead.
"""

import copy
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import wgpu

from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import DeviceLostError

ENABLED = wgpu.version_info[:2] == (0, 33)
REQUIREMENT = "wgpu>=0.33,<0.34"  # the same versions, as pyproject.toml asks for them
_BOUNDS_CHECKS = 1  # of WGPUShaderRuntimeChecks
_SPIN_SECONDS = 0.03  # for which a wait keeps asking, since waking from sleep can take a millisecond
Dispatch = tuple[Any, Any, tuple[int, ...], int]  # pipeline, bind group, grid, offset of the uniforms
Copy = tuple[Any, int, Any, int, int]  # source and its offset, target and its offset, size

if ENABLED:
    from wgpu.backends.wgpu_native._api import GPUShaderModule, libf
    from wgpu.backends.wgpu_native._ffi import ffi, lib


def _parse_types_quickly(parser: Any) -> None:
    """cffi parses all 430 of wgpu's typedefs again for each new type name, which costs a second in all.

    This shows it only the declarations that a name mentions.
    """

    def parse_type(text: str) -> Any:
        words, brief = set(re.findall(r"\w+", text)), copy.copy(parser)
        brief._declarations = {k: v for k, v in parser._declarations.items() if k.rpartition(" ")[2] in words}
        return type(parser).parse_type(brief, text)

    if hasattr(parser, "_declarations"):
        parser.parse_type = parse_type


if ENABLED:
    _parse_types_quickly(ffi._parser)


def shader_module(device: Any, source: str) -> Any:
    """With its bounds checks, but without a guard against endless loops: ours all end, and it slows them."""
    if not ENABLED:
        return device.create_shader_module(code=source)
    text = ffi.from_buffer(source.encode())
    chained = ffi.new(
        "WGPUShaderSourceWGSL *", {"chain": {"sType": lib.WGPUSType_ShaderSourceWGSL}, "code": (text, len(text))}
    )
    descriptor = ffi.new("WGPUShaderModuleDescriptor *", {"nextInChain": ffi.addressof(chained, "chain")})
    return GPUShaderModule(
        "", libf.wgpuDeviceCreateShaderModuleTrusted(device._internal, descriptor, _BOUNDS_CHECKS), device
    )


def submit(device: Any, dispatches: Sequence[Dispatch] = (), move: Copy | None = None) -> None:
    """Queue one compute pass, or one copy. Raises if the device is lost."""
    if not ENABLED:
        encoder = device.create_command_encoder()
        record(encoder.begin_compute_pass(), dispatches)
        if move is not None:
            encoder.copy_buffer_to_buffer(*move)
        device.queue.submit([encoder.finish()])
        return
    null = ffi.NULL
    encoder = lib.wgpuDeviceCreateCommandEncoder(device._internal, null)
    try:
        if dispatches:
            compute_pass = lib.wgpuCommandEncoderBeginComputePass(encoder, null)
            offsets = ffi.new("uint32_t[1]")
            for pipeline, group, (x, y), offsets[0] in dispatches:
                lib.wgpuComputePassEncoderSetPipeline(compute_pass, pipeline._internal)
                lib.wgpuComputePassEncoderSetBindGroup(compute_pass, 0, group._internal, 1, offsets)
                lib.wgpuComputePassEncoderDispatchWorkgroups(compute_pass, x, y, 1)
            lib.wgpuComputePassEncoderEnd(compute_pass)
            lib.wgpuComputePassEncoderRelease(compute_pass)
        if move is not None:
            source, start, target, *rest = move
            lib.wgpuCommandEncoderCopyBufferToBuffer(encoder, source._internal, start, target._internal, *rest)
        # Every error of the recording is raised here, as WebGPU specifies. One in submitting would abort.
        commands = libf.wgpuCommandEncoderFinish(encoder, null)
        lib.wgpuQueueSubmit(device.queue._internal, 1, [commands])
        lib.wgpuCommandBufferRelease(commands)
    finally:
        lib.wgpuCommandEncoderRelease(encoder)


def write(device: Any, buffer: Any, offset: int, words: HostArray) -> None:
    """Queue a small write, which is known to fit."""
    if ENABLED:
        libf.wgpuQueueWriteBuffer(
            device.queue._internal, buffer._internal, offset, ffi.from_buffer(words), words.nbytes
        )
    else:
        device.queue.write_buffer(buffer, offset, words)


def record(compute_pass: Any, dispatches: Sequence[Dispatch]) -> None:
    """Fill and end a pass through the public interface."""
    for pipeline, group, grid, offset in dispatches:
        compute_pass.set_pipeline(pipeline)
        compute_pass.set_bind_group(0, group, [offset])
        compute_pass.dispatch_workgroups(*grid)
    compute_pass.end()


def timestamp_seconds(device: Any) -> float:
    """The length of a timestamp's tick. The standard says a nanosecond, but wgpu leaves it to the driver."""
    return 1e-9 * (lib.wgpuQueueGetTimestampPeriod(device.queue._internal) if ENABLED else 1)


def may_belong(resource: Any, device: Any) -> bool:
    """Nothing public names a resource's device. Where we cannot look, wgpu refuses a stranger's when it is used."""
    return not ENABLED or resource._device is device


class Mapper:
    """Maps buffers of one device, waiting on the calling thread."""

    def __init__(self, device: Any, is_hardware: bool) -> None:
        self._device, self._spin_seconds = device, _SPIN_SECONDS * is_hardware  # software needs the processor
        self._statuses: list[int] = []
        if ENABLED:
            signature = "void(WGPUMapAsyncStatus, WGPUStringView, void *, void *)"
            self._callback = ffi.callback(signature, lambda status, *_: self._statuses.append(status))
            self._info = ffi.new("WGPUBufferMapCallbackInfo *")
            self._info.mode, self._info.callback = lib.WGPUCallbackMode_AllowProcessEvents, self._callback

    def use(self, buffer: Any, mode: str, size: int, work: Callable[[HostArray], None]) -> None:
        """Map `size` bytes, a multiple of 4, to "READ" or to "WRITE". They last only as long as `work` runs."""
        if not ENABLED:
            _use_publicly(buffer, mode, size, work)
            return
        self._statuses.clear()
        flag = lib.WGPUMapMode_Read if mode == "READ" else lib.WGPUMapMode_Write
        libf.wgpuBufferMapAsync(buffer._internal, flag, 0, size, self._info[0])
        try:
            patience = time.perf_counter() + self._spin_seconds
            libf.wgpuDevicePoll(self._device._internal, False, ffi.NULL)
            while not self._statuses and time.perf_counter() < patience:
                libf.wgpuDevicePoll(self._device._internal, False, ffi.NULL)
            if not self._statuses:
                libf.wgpuDevicePoll(self._device._internal, True, ffi.NULL)
            if self._statuses != [lib.WGPUMapAsyncStatus_Success]:
                raise DeviceLostError("webgpu: a transfer failed, because the device is lost")
            pointer = libf.wgpuBufferGetMappedRange(buffer._internal, 0, size)
            work(np.frombuffer(ffi.buffer(pointer, size), np.uint8))
        finally:
            libf.wgpuBufferUnmap(buffer._internal)


def _use_publicly(buffer: Any, mode: str, size: int, work: Callable[[HostArray], None]) -> None:
    buffer.map_sync(mode, 0, size)
    try:
        if mode == "READ":
            work(np.frombuffer(buffer.read_mapped(copy=False), np.uint8))
        else:
            work(data := np.empty(size, np.uint8))
            buffer.write_mapped(data)
    finally:
        buffer.unmap()
