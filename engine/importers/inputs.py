"""A model's inputs, from NumPy's files and from pictures."""

from pathlib import Path

import numpy as np

from twinshade.importers.pictures import pillow, read_picture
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
    return _read_arrays(path) if path.suffix.lower() in (".npy", ".npz") else _fitted_picture(path, info, pixels)


def _read_arrays(path: Path) -> HostArray | dict[str, HostArray]:
    with path.open("rb") as file:
        try:
            content = np.load(file, allow_pickle=False)
            if isinstance(content, np.ndarray):
                return content
            # An archive may hold more than arrays, such as the notes that macOS adds.
            return {name: x for name, x in content.items() if isinstance(x, np.ndarray)}
        except Exception as error:  # NumPy passes on whatever zipfile, zlib and tokenize raise
            raise InputError(f"{path} is not a readable NumPy file of numbers: {error}") from None


def _fitted_picture(path: Path, info: TensorInfo, pixels: str) -> HostArray:
    """The picture in the input's size, channels and layout."""
    shape = info.shape or (1, None, None, 3)
    if len(shape) not in (3, 4):
        raise InputError(f"{path} is taken for a picture, but the model's input is {info}; give a .npy file")
    channels_first = shape[-3] in (1, 3, 4) and shape[-1] not in (1, 3, 4)
    channels, height, width = shape[-3:] if channels_first else (shape[-1], *shape[-3:-1])
    decoded = read_picture(path, "L" if channels == 1 else "RGBA" if channels == 4 else "RGB")
    picture = pillow().fromarray(decoded[..., 0] if channels == 1 else decoded)
    size = [n if isinstance(n, int) else own for n, own in zip((width, height), picture.size, strict=True)]
    values = np.atleast_3d(np.asarray(picture.resize(size, pillow().Resampling.BILINEAR)))
    if info.dtype is None or info.dtype.kind == "f":
        values = PIXEL_RANGES[pixels](values).astype(np.float32)
    values = np.moveaxis(values, -1, 0) if channels_first else values
    return values[None] if len(shape) == 4 else values
