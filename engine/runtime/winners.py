"""The schedules that the tuner found quicker than the defaults, for one adapter and driver.

The file is JSON, and gives a schedule's `repr` for each kernel's digest. An entry only picks among the schedules that
are valid today, so a stale or damaged file costs speed and nothing else.
"""

import json
import tempfile
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path

from twinshade.runtime import digests
from twinshade.runtime.cache_folder import folder, replace_file
from twinshade.shared.contract.device import DeviceInfo
from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Target

FORMAT = 1
_LEAST_WORK = 2**14  # below this, a kernel takes as long as its launch


class Winners:
    def __init__(self, info: DeviceInfo) -> None:
        self._name = f"{digests.digest(info.backend, info.name, info.driver)}.tuned.json"
        self.known = self._read()
        self.met: Counter[Kernel] | None = None  # while the tuner listens: the kernels that were planned

    @property
    def path(self) -> Path | None:
        return (place := folder()) and place / self._name

    def _read(self) -> dict[str, str]:
        with suppress(OSError, ValueError, LookupError, TypeError):
            if self.path and (entry := json.loads(self.path.read_bytes()))["format"] == FORMAT:
                return dict(entry["schedules"])
        return {}

    def check_writable(self) -> None:
        if self.path:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path.parent).close()

    def save(self, found: Mapping[str, str]) -> None:
        """Add to the file, in which another process may have left its own."""
        if self.path:
            replace_file(self.path, json.dumps({"format": FORMAT, "schedules": {**self._read(), **found}}).encode())

    def choose(self, kernel: Kernel, target: Target, once: bool) -> Hashable:
        met = self.met  # the tuner may be on another thread
        if once or (not self.known and met is None) or kernel.work < _LEAST_WORK or kernel.place is not None:
            return None
        if met is not None:
            met[kernel] += 1
        if (name := self.known.get(digests.of_kernel(kernel))) is None:
            return None
        return next((schedule for schedule in target.schedules(kernel) if repr(schedule) == name), None)
