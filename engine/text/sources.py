"""Finding a model's files, in a folder or on the Hub."""

import os
import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import twinshade as ts
from twinshade.importers.files import check_not_placeholder
from twinshade.importers.hub import AbsentFileError, Repository

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf", re.DOTALL)
_PEEK = 2**16  # bytes


class Folder:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, str(path)

    def file(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise ts.ModelNotFoundError(f"{self.name} has no {name}")
        return path

    def find(self, name: str) -> Path | None:
        if (path := self._locate(name)) is not None:
            with path.open("rb") as file:
                start = file.read(256)
            if not start:
                raise ts.ModelError(f"{path} is empty; download it again")
            check_not_placeholder(str(path), start)
        return path

    def _locate(self, name: str) -> Path | None:
        return self._path / name if (self._path / name).is_file() else None

    def peek(self, name: str) -> bytes:
        """The start of a file that has yet to be fetched, if it can be had."""
        return b""

    def names(self) -> list[str]:
        return [path.name for path in self._path.iterdir()]

    def only_gguf(self) -> str:
        """Image encoders do not count, nor do the "._" files that macOS leaves on other systems' disks."""
        names = [name for name in self.names() if is_gguf(name) and "mmproj" not in name and not name.startswith("._")]
        found = sorted({shards(name)[0] for name in names})
        if len(found) > 1:
            raise ts.ModelError(
                f"{self.name} holds several GGUF files; add one of these to its path: {', '.join(map(repr, found))}"
            )
        if not found:
            raise ts.ModelNotFoundError(f"{self.name} has neither config.json with model.safetensors, nor a GGUF file")
        return found[0]


class HubFolder(Folder):
    """Only the files that are asked for are fetched, into the Hub's own cache."""

    def __init__(self, repository: Repository, path: PurePosixPath) -> None:
        self._repository, self._inside = repository, path
        self.name = f"hf://{repository.name / path}"

    def _locate(self, name: str) -> Path | None:
        with suppress(AbsentFileError):
            return self._repository.fetch(self._inside / name)
        return None

    def file(self, name: str) -> Path:
        self._repository.fetch(self._inside / name)  # whose error tells an absent file from an absent network
        return super().file(name)

    def peek(self, name: str) -> bytes:
        return self._repository.peek(self._inside / name, _PEEK)

    def names(self) -> list[str]:
        paths = self._repository.files()
        return [str(path.relative_to(self._inside)) for path in paths if path.is_relative_to(self._inside)]


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def shards(name: str) -> list[str]:
    """The names of all the parts of a GGUF file, given any of them."""
    if not (match := _PART.fullmatch(name)) or not int(match[2]):
        return [name]
    return [f"{match[1]}-{n + 1:05}-of-{match[2]}.gguf" for n in range(int(match[2]))]


def locate(source: Any) -> tuple[Folder, str | None]:
    """The model's folder, and the file in it if the source names one."""
    if not isinstance(source, str | os.PathLike):
        raise ts.ArgumentError(f"load: the source must be a path or an hf:// address, not {type(source).__name__}")
    name = os.fsdecode(source)
    if name.startswith("hf://"):
        repository = Repository(name)
        inside = repository.path
        if is_gguf(inside.name) or inside.suffix in (".safetensors", ".json"):
            return HubFolder(repository, inside.parent), inside.name
        return HubFolder(repository, inside), None
    if re.match(r"\w{2,}://", name):
        raise ts.ArgumentError(f"load: of addresses, only hf://owner/repo/path is fetched; download {name} first")
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not os.path.exists(path):
        hint = f"; for a repository on the Hub, write hf://{name}" if re.fullmatch(r"[\w.-]+/[\w.-]+", name) else ""
        raise ts.ModelNotFoundError(f"there is no file or folder {name}{hint}")
    return (Folder(path), None) if path.is_dir() else (Folder(path.parent), path.name)
