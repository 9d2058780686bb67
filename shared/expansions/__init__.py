"""Each composite form as maps and reductions. This is its definition, and what a backend without a schedule runs."""

from collections.abc import Callable

from twinshade.shared.definitions.composites import Binned, Butterfly, Ordering, Running, Streamed
from twinshade.shared.definitions.op import Definition

from . import butterflies, scans, scatters, sorts, streams
from .steps import Step, Steps

_EXPANSIONS = {
    Running: scans.expand,
    Ordering: sorts.expand,
    Binned: scatters.expand,
    Streamed: streams.expand,
    Butterfly: butterflies.expand,
}


def expansion(whole: Definition, inputs: int, offers: Callable[[Definition], bool]) -> list[Step]:
    """The steps, of which the last gives the result. Composites are left in them where a backend `offers` those."""
    assert whole.composite is not None
    steps = Steps(whole.name, inputs, offers)
    _EXPANSIONS[type(whole.composite)](steps, whole)
    return steps.made
