"""Counting what a piece of work has to trace, plan and compile."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import pytest

from twinshade.runtime import runtime
from twinshade.shared.contract.plan import program_key
from twinshade.transforms.tracing import Trace


@dataclass
class Novelty:
    traces: int = 0
    plans: int = 0
    programs: set = field(default_factory=set)

    def of(self, work, *arguments):
        """The new traces, plans and programs of one call."""
        before = self.traces, self.plans, len(self.programs)
        work(*arguments)
        return self.traces - before[0], self.plans - before[1], len(self.programs) - before[2]


@contextmanager
def watching():
    seen, trace, plan_for = Novelty(), Trace.__init__, runtime.plan_for

    def traced(*arguments):
        seen.traces += 1
        trace(*arguments)

    def planned(*arguments):
        plan = plan_for(*arguments)
        seen.plans += 1
        seen.programs.update(program_key(launch.source) for launch in plan.launches)
        return plan

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Trace, "__init__", traced)
        patch.setattr(runtime, "plan_for", planned)
        yield seen
