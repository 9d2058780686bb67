"""Choosing a backend and a device. Nothing opens until some work needs it."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache

from twinshade import backends
from twinshade.runtime.runtime import Runtime, check_process, runtimes, started
from twinshade.runtime.scopes import scoped
from twinshade.shared.contract.device import DeviceInfo
from twinshade.shared.contract.plan import Target
from twinshade.shared.errors import BackendError, UnknownBackendError

__all__ = ["SoftwareDeviceWarning", "current_device", "devices", "set_backend", "use_backend"]

# Without a GPU, fastest first, as `benchmarks` measures them on ResNet-50.
SOFTWARE_ORDER = ("cpu", "webgl", "webgpu")

_opening = threading.RLock()
_resolved: dict["Choice", Runtime] = {}
_default: "Choice | None" = None
_chosen: "ContextVar[Choice | None]" = ContextVar("twinshade backend", default=None)
_assumed: ContextVar[Target | None] = ContextVar("twinshade target", default=None)


class SoftwareDeviceWarning(RuntimeWarning):
    """`auto` found no real GPU."""


@dataclass(frozen=True)
class Choice:
    """A backend's name or "auto", and which of its devices: an index, part of a name, or "" for the best."""

    backend: str
    device: str = ""

    def __str__(self) -> str:
        return f"{self.backend}:{self.device}" if self.device else self.backend

    def runtime(self) -> Runtime:
        found = _resolved.get(self)
        if found is None or found.device.lost:
            check_process()
            with _opening:
                found = _resolved[self] = self._open()
        return found

    def _matches(self, backend: str) -> list[DeviceInfo]:
        found = list_devices(backend)
        if self.device.isdigit():
            return [info for info in found if info.index == int(self.device) or backend == self.backend == "cpu"]
        return [info for info in found if self.device in info.name.lower() or backend == self.backend == "cpu"]

    def _candidates(self, failures: list[str]) -> Iterator[DeviceInfo]:
        order = [("webgpu", True), ("webgl", True), *((name, False) for name in SOFTWARE_ORDER)]
        for backend, hardware in order:
            try:
                yield from (info for info in self._matches(backend) if info.hardware == hardware)
            except BackendError as error:
                failures.append(str(error))

    def _open(self) -> Runtime:
        if self.backend != "auto":
            matches = self._matches(self.backend)
            if not matches:
                raise self._no_match(list_devices(self.backend))
            return _open(matches[0])
        failures: list[str] = []
        for info in self._candidates(failures):
            try:
                runtime = _open(info)
            except BackendError as error:
                failures.append(str(error))
                continue
            if not info.hardware:
                _warn_once(info)
            return runtime
        raise BackendError("\n".join([str(self._no_match(devices())), *dict.fromkeys(failures)]))

    def _no_match(self, found: list[DeviceInfo]) -> BackendError:
        return BackendError(
            f"{self.backend}: no device matches {self.device!r}; set TWINSHADE_DEVICE to an index or to "
            f"part of a name among: {', '.join(map(str, found))}"
        )


@cache
def _warn_once(info: DeviceInfo) -> None:
    warnings.warn(
        f"Twinshade found no GPU and is using {info}. Run `twinshade doctor` to see why, or set "
        "TWINSHADE_BACKEND to choose.",
        SoftwareDeviceWarning,
        stacklevel=2,
    )


def list_devices(backend: str) -> list[DeviceInfo]:
    module = backends.get(backend)
    started.add(backend)
    try:
        found = module.list_devices()
    except Exception as error:  # drivers and their bindings raise anything, plain Exception included
        raise BackendError(f"{backend}: cannot start ({error}). {module.HELP}") from error
    if not found:
        raise BackendError(f"{backend}: no device found. {module.HELP}")
    return found


def _open(info: DeviceInfo) -> Runtime:
    if info not in runtimes or runtimes[info].device.lost:
        module = backends.get(info.backend)
        try:
            runtimes[info] = Runtime(module.open_device(info))
        except Exception as error:
            raise BackendError(f"{info.backend}: cannot open {info.name} ({error}). {module.HELP}") from error
    return runtimes[info]


def backend_name(name: object, where: str, auto: bool = True) -> str:
    names = (*backends.NAMES, "auto") if auto else backends.NAMES
    cleaned = "".join(name.split()).lower() if isinstance(name, str) else ""
    if cleaned not in names:
        raise UnknownBackendError(f"{where}: unknown backend {name!r}; use one of {', '.join(names)}")
    return cleaned


@cache
def _choice(backend: str, device: str) -> Choice:
    return Choice(backend, device.strip().lower())


def choose(name: object, device: int | str | None, where: str) -> Choice:
    if isinstance(name, Choice):
        return name
    which = os.environ.get("TWINSHADE_DEVICE", "") if device is None else str(device)
    return _choice(backend_name(name, where), which)


# Every op looks at these. Asking `os.environ` for a name that it lacks takes as long as the rest of a small op.
_variables: dict[object, bytes | str] = vars(os.environ)["_data"]
_BACKEND, _DEVICE = map(os.environ.encodekey, ("TWINSHADE_BACKEND", "TWINSHADE_DEVICE"))


@cache
def _from_environment(*encoded: bytes | str | None) -> Choice:
    backend, device = (os.fsdecode(value or "") for value in encoded)
    return choose(backend.strip() or "auto", device, "TWINSHADE_BACKEND")


def current_choice() -> Choice:
    return _chosen.get() or _default or _from_environment(_variables.get(_BACKEND), _variables.get(_DEVICE))


def current_target() -> Target:
    """What the ops being applied will be planned for. Asking opens the device, unless a target is assumed."""
    return _assumed.get() or current_choice().runtime().device.target


def assuming(target: Target) -> AbstractContextManager[None]:
    """A block that traces for `target`, whatever this machine has."""
    return scoped(_assumed, target)


def open_early() -> None:
    """Let a GPU's driver start on another thread, while this one goes on. Whoever needs the device hears of any fault.

    Only WebGPU's does, since on some systems a GL context ends with the thread that made it.
    """

    def open_quietly() -> None:
        with _opening, suppress(BackendError):
            for info in choice._matches("webgpu")[:1]:
                if info.hardware:
                    _open(info)

    if (choice := current_choice()).backend in ("auto", "webgpu"):
        check_process()
        threading.Thread(target=open_quietly, name="twinshade-open").start()


def choosing(choice: Choice) -> AbstractContextManager[None]:
    """A block in which ops run on `choice`. Unlike `use_backend`, it opens nothing."""
    return scoped(_chosen, choice)


def _checked(choice: Choice) -> Choice:
    if choice.backend != "auto":
        choice.runtime()
    return choice


def set_backend(name: str | Choice, device: int | str | None = None) -> None:
    """Run later work on "webgpu", "webgl", "cpu" or "auto", in every thread, whatever the environment says.

    A named backend opens now, and raises if it cannot. `device` is an index or part of a name.

    >>> with ts.use_backend("cpu"):  # set_backend("cpu") does the same for the whole process
    ...     ts.current_device().backend
    'cpu'
    """
    global _default
    _default = _checked(choose(name, device, "set_backend"))


def use_backend(name: str | Choice, device: int | str | None = None) -> AbstractContextManager[None]:
    """As `set_backend`, for a `with` block in this thread or task.

    An op runs on the backend under which it was called, even if its result is read later.

    >>> with ts.use_backend("cpu"):
    ...     y = ts.asarray([1, 2]) + 1
    >>> np.asarray(y).tolist()
    [2, 3]
    """
    return choosing(_checked(choose(name, device, "use_backend")))


def current_device() -> DeviceInfo:
    """The device that work would run on now. Asking opens it.

    >>> ts.current_device() in ts.devices()
    True
    """
    return current_choice().runtime().device.info


def devices() -> list[DeviceInfo]:
    """Every device of every backend that starts, with `.backend`, `.index`, `.name` and `.hardware`.

    >>> ts.devices()[-1].backend
    'cpu'
    """
    check_process()
    found = []
    with _opening:
        for backend in backends.NAMES:
            try:
                found += list_devices(backend)
            except BackendError:
                continue
    return found
