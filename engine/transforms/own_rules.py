"""A traced function whose gradient is not that of its steps, as under `remat` and `custom_vjp`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from twinshade.core.arrays import Array
from twinshade.transforms.backward import alias
from twinshade.transforms.batching import each, gradients_over_batch, stretched
from twinshade.transforms.calls import Arrays, Flags, Partial, Routine


@dataclass(frozen=True)
class WithRule(Routine):
    name: str
    function: Callable[[Arrays], Arrays]
    rule: Callable[[Arrays, Partial, Flags], Partial]

    def run(self, inputs: Arrays) -> Arrays:
        return list(map(alias, self.function(inputs)))

    def pullback(self, inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
        return self.rule(inputs, cotangents, wanted)

    def over_batch(self, inputs: Arrays, mapped: Flags, size: int) -> tuple[Arrays, Flags]:
        def function(inputs: Arrays) -> Arrays:
            return stretched(*each(lambda *one: self.function(one), inputs, mapped, size), size)

        def rule(inputs: Arrays, cotangents: Partial, wanted: Flags) -> Partial:
            def for_one(*arrays: Array) -> Sequence[Array | None]:
                gs = iter(arrays[len(inputs) :])
                return self.rule(arrays[: len(inputs)], [None if g is None else next(gs) for g in cotangents], wanted)

            given = [g for g in cotangents if g is not None]
            return gradients_over_batch(for_one, [*inputs, *given], [*mapped, *(True for _ in given)], mapped)

        results = WithRule(self.name, function, rule)(inputs)
        return results, [True] * len(results)
