"""A model's inputs, from NumPy's files and from pictures."""

import zipfile
from pathlib import Path

import numpy as np

from twinshade.importers.files import optional_import
from twinshade.importers.program import TensorInfo
from twinshade.shared.dtypes import HostArray
from twinshade.shared.errors import InputError

PIXEL_RANGES = {
    "unit": lambda pixels: pixels / 255,
    "signed": lambda pixels: pixels / 127.5 - 1,
    "byte": lambda pixels: pixels,
    "imagenet": lambda pixels: (pixels / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225),
}


def read_input(path: Path, info: TensorInfo, pixels: str = "unit") -> HostArray | dict[str, HostArray]:
    """A .npz file's arrays by name, or else one array for the input `info`. `pixels` is one of `PIXEL_RANGES`."""
    return _read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else _read_picture(path, info, pixels)


def _read_arrays(path: Path) -> HostArray | dict[str, HostArray]:
    try:
        content = np.load(path, allow_pickle=False)
        if isinstance(content, np.ndarray):
            return content
        with content:
            return dict(content)
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not a readable NumPy file of numbers: {error}") from None


def _read_picture(path: Path, info: TensorInfo, pixels: str) -> HostArray:
    """The picture upright, in the input's size, channels and layout. What is transparent is white."""
    library, operations = (
        optional_import(f"PIL.{name}", "pillow", "reading a picture") for name in ("Image", "ImageOps")
    )
    shape = info.shape or (1, None, None, 3)
    if len(shape) not in (3, 4):
        raise InputError(f"{path} is taken for a picture, but the model's input is {info}; give a .npy file")
    channels_first = shape[-3] in (1, 3, 4) and shape[-1] not in (1, 3, 4)
    channels, height, width = shape[-3:] if channels_first else (shape[-1], *shape[-3:-1])
    try:
        with library.open(path) as opened:
            picture = operations.exif_transpose(opened)
            if picture.mode.startswith("I"):  # 16-bit grey, which convert would clip
                picture = library.fromarray((np.asarray(picture) >> 8).astype(np.uint8))
            picture = picture.convert("RGBA")
    except (OSError, ValueError, library.DecompressionBombError) as error:
        raise InputError(f"{path} is not a .npy file, a .npz file or a readable picture: {error}") from None
    if channels != 4:
        white = library.new("RGBA", picture.size, "white")
        picture = library.alpha_composite(white, picture).convert("L" if channels == 1 else "RGB")
    size = [n if isinstance(n, int) else own for n, own in zip((width, height), picture.size, strict=True)]
    values = np.atleast_3d(np.asarray(picture.resize(size, library.Resampling.BILINEAR)))
    if info.dtype is None or info.dtype.kind == "f":
        values = PIXEL_RANGES[pixels](values).astype(np.float32)
    values = np.moveaxis(values, -1, 0) if channels_first else values
    return values[None] if len(shape) == 4 else values
