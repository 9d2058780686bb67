"""A target that writes shaders: it lists the schedules that suit a kernel, and keeps what it has written."""

from abc import abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from functools import lru_cache

from twinshade.shared.contract.kernel import Kernel
from twinshade.shared.contract.plan import Generated, Target


class ShaderTarget(Target):
    @abstractmethod
    def suitable(self, kernel: Kernel) -> Iterator[Hashable]:
        """A kernel's schedules, the default first. They may repeat, and only a tuner asks for more than one."""

    @abstractmethod
    def write(self, kernel: Kernel, once: bool, schedule: Hashable) -> Generated:
        """A kernel's launches under one of those."""

    def schedules(self, kernel: Kernel) -> Sequence[Hashable]:
        return list(dict.fromkeys(self.suitable(kernel)))

    def generate(self, kernel: Kernel, once: bool, schedule: Hashable = None) -> Generated:
        return _generate(self, kernel, once, schedule)


@lru_cache(maxsize=256)
def _generate(target: ShaderTarget, kernel: Kernel, once: bool, schedule: Hashable) -> Generated:
    return target.write(kernel, once, schedule or next(target.suitable(kernel)))
