"""What a model's files hold, whichever kind they are."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from twinshade.importers.files import optional_import
from twinshade.shared.ops.packing import FORMATS
from twinshade.text.config import Config


class Stored(NamedTuple):
    """A tensor in a file. `read` gives its bytes, in a format of `ts.packed`."""

    format: str
    shape: tuple[int, ...]
    nbytes: int
    read: Callable[[], NDArray[Any]]


class Checkpoint(NamedTuple):
    config: Config
    tensors: Mapping[str, Stored]  # by Hugging Face's names, less "model.", and `paired`
    norm_offset: int  # to be added to the norms' weights
    tokenizer: Any
    template: str | None
    special_tokens: Mapping[str, str]  # by the names that a template knows them by
    end_tokens: frozenset[int]
    defaults: Mapping[str, Any]  # for the options of `generate`


def packed_bytes(format: str, shape: tuple[int, ...]) -> int:
    return math.prod(shape) // FORMATS[format].block * FORMATS[format].record.itemsize


def paired(tensors: Mapping[str, Stored], head_size: int) -> dict[str, Stored]:
    """transformers turns features that are half a head apart. This puts them side by side, in queries and keys."""

    def read(x: Stored) -> NDArray[Any]:
        return x.read().reshape(x.shape[0] // head_size, 2, head_size // 2, -1).swapaxes(1, 2).ravel()

    return {key: x._replace(read=partial(read, x)) if re.search(r"\.[qk]_", key) else x for key, x in tensors.items()}


def need(module: str) -> Any:
    return optional_import(module, module.partition(".")[0], "a language model", "text")
