"""Every error Twinshade raises on purpose. Each is also the built-in error that NumPy users catch."""

__all__ = [
    "ArgumentError",
    "AxisError",
    "BackendError",
    "CompileError",
    "DTypeError",
    "DeviceLostError",
    "DonatedError",
    "IndexingError",
    "InputError",
    "LimitError",
    "MissingPackageError",
    "ModelError",
    "ModelNotFoundError",
    "OutOfMemoryError",
    "RangeError",
    "ShapeError",
    "TraceError",
    "TwinshadeError",
    "UnknownBackendError",
    "UnsupportedModelError",
]


class TwinshadeError(Exception):
    """The base of all of Twinshade's errors."""


class ShapeError(TwinshadeError, ValueError):
    """Shapes do not fit the op or each other."""


class AxisError(TwinshadeError, ValueError, IndexError):
    """An axis is out of range or repeated."""


class IndexingError(TwinshadeError, IndexError):
    """An index known on the host is malformed or out of range."""


class DTypeError(TwinshadeError, TypeError):
    """A dtype is unsupported, or wrong for the op."""


class ArgumentError(TwinshadeError, ValueError):
    """An option has a value that the op does not accept."""


class RangeError(TwinshadeError, OverflowError, ValueError):
    """An integer does not fit its dtype."""


class LimitError(TwinshadeError, ValueError):
    """The work is past a stated limit of the engine or of the device."""


class TraceError(TwinshadeError, TypeError):
    """Python asked for a value that exists only on the device, or only at a later call."""


class DonatedError(TwinshadeError, RuntimeError):
    """An array was used after it was donated to a jitted function."""


class BackendError(TwinshadeError, RuntimeError):
    """A backend is unknown, cannot open, or has failed."""


class UnknownBackendError(BackendError, ValueError):
    """No backend has this name."""


class CompileError(BackendError):
    """The driver rejected a generated program."""


class DeviceLostError(BackendError):
    """The device is gone, and the arrays that lived only on it with it."""


class OutOfMemoryError(BackendError, MemoryError):
    """The device has no room, even with the pools emptied."""


class ModelError(TwinshadeError, ValueError):
    """A model's files are damaged, inconsistent, or in a format that is not read."""


class ModelNotFoundError(ModelError, FileNotFoundError):
    """A model, or a file that it refers to, is not there."""


class UnsupportedModelError(ModelError, NotImplementedError):
    """A model is sound, but needs ops or options that the importers lack."""


class InputError(ModelError):
    """A model was given inputs, or asked for outputs, that it does not have."""


class MissingPackageError(TwinshadeError, ImportError):
    """A feature needs an optional package that is not installed."""
