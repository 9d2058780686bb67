"""Files from the Hugging Face Hub, through its client and into the client's cache."""

import re
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from twinshade.importers.files import optional_import
from twinshade.shared.errors import ArgumentError, ModelNotFoundError

_SIGN_IN = "sign in with `hf auth login` or set HF_TOKEN"


class AbsentFileError(ModelNotFoundError):
    """The repository lacks a file, or the cache does while the Hub is out of reach. Another name may be there."""


def _client() -> Any:
    return optional_import("huggingface_hub", "huggingface-hub", "loading from hf://")


class Repository:
    """What an hf:// address names. `path` is the file or folder inside it.

    The first file that is fetched fixes the commit, so a branch that moves meanwhile cannot mix two of them.
    """

    def __init__(self, address: str) -> None:
        advice = f"{address} should read hf://owner/repo/path or hf://owner/repo@revision/path"
        try:
            parsed = _client().parse_hf_uri(address)
        except ValueError as error:
            raise ArgumentError(f"{advice} ({error})") from None
        self.name, self.kind, self.revision = parsed.id, parsed.type, parsed.revision
        self.path = PurePosixPath(parsed.path_in_repo)
        if parsed.is_bucket or ".." in re.split(r"[/\\]", f"{self.revision}/{self.path}"):
            raise ArgumentError(advice)

    def fetch(self, name: PurePosixPath) -> Path:
        client = _client()
        try:
            path = Path(client.hf_hub_download(self.name, str(name), repo_type=self.kind, revision=self.revision))
        except Exception as error:  # besides its own, it passes on those of its HTTP and Xet libraries
            kind = AbsentFileError if isinstance(error, client.errors.EntryNotFoundError) else ModelNotFoundError
            raise kind(f"cannot fetch {name} from {self.name} on the Hub: {self._reason(error)}") from error
        self.revision = path.parents[len(name.parts) - 1].name  # the cache keeps it as snapshots/COMMIT/NAME
        return path

    def files(self) -> list[PurePosixPath]:
        try:
            names = _client().HfApi().list_repo_files(self.name, repo_type=self.kind, revision=self.revision)
        except Exception as error:
            raise ModelNotFoundError(
                f"cannot list the files of {self.name} on the Hub: {self._reason(error)}"
            ) from error
        return list(map(PurePosixPath, names))

    def peek(self, name: PurePosixPath, count: int) -> bytes:
        """The first `count` bytes of a file that is not in the cache. A failure is left for `fetch` to tell."""
        client, where = _client(), {"repo_type": self.kind, "revision": self.revision}
        if client.try_to_load_from_cache(self.name, str(name), **where) is None:
            url = client.hf_hub_url(self.name, str(name), **where)
            headers = client.utils.build_hf_headers() | {"Range": f"bytes=0-{count - 1}"}
            with suppress(Exception), client.get_session().stream("GET", url, headers=headers, timeout=10) as response:
                return next(response.raise_for_status().iter_bytes(count))
        return b""

    def _reason(self, error: Exception) -> str:
        errors = _client().errors
        match error:
            case errors.GatedRepoError():
                return f"the repository is gated; ask for access on its page, then {_SIGN_IN}"
            case errors.RepositoryNotFoundError():
                return f"there is no such repository; check the spelling, or if it is private, {_SIGN_IN}"
            case errors.RevisionNotFoundError():
                return f"it has no branch, tag or commit {self.revision or 'main'!r}"
            case errors.RemoteEntryNotFoundError():
                return "it has no such file"
            case errors.LocalEntryNotFoundError() if error.__cause__:
                return f"it is not in the cache, and the Hub did not give it ({_one_line(error.__cause__)})"
        return _one_line(error)


def _one_line(error: BaseException) -> str:
    return " ".join(str(error).split()) or type(error).__name__
