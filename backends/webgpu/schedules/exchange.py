"""How the threads of a team merge their totals, through workgroup memory and subgroups."""

from collections.abc import Sequence

from twinshade.backends.webgpu.wgsl import WGSL
from twinshade.shared.definitions.fold import Fold
from twinshade.shared.dtypes import BOOL, UINT32
from twinshade.shared.expressions.expr import Expr, Index, variable
from twinshade.shared.expressions.simplify import cast, select


class _Board:
    """A fold's totals for each thread of a workgroup."""

    def __init__(self, program: WGSL, fold: Fold, thread: Expr) -> None:
        self.program, self.fold = program, fold
        # Bools travel as words: NVIDIA's driver gives wrong results for an array of them in workgroup memory.
        self.words = [variable("word", UINT32) if total.dtype is BOOL else total for total in fold.totals]
        self.names = [program.shared("totals", word.dtype, thread.hi + 1) for word in self.words]

    def _from_words(self, stem: str, texts: Sequence[str]) -> Index:
        held = self.program.named(stem, self.words, texts)
        return tuple(cast(x, total.dtype) for x, total in zip(held, self.fold.totals, strict=True))

    def _as_words(self, values: Index) -> list[str]:
        return self.program.values([cast(x, word.dtype) for x, word in zip(values, self.words, strict=True)])

    def read(self, stem: str, at: str) -> Index:
        return self._from_words(stem, [f"{name}[{at}]" for name in self.names])

    def write(self, values: Index) -> None:
        for name, text in zip(self.names, self._as_words(values), strict=True):
            self.program.line(f"{name}[thread] = {text};")

    def shuffled(self, values: Index) -> Index:
        """Those of the thread whose number differs from this one's in the bit `gap`."""
        return self._from_words("side", [f"subgroupShuffleXor({text}, u32(gap))" for text in self._as_words(values)])


def combine(
    program: WGSL, fold: Fold, partials: Sequence[Index], thread: Expr, member: Expr, team: int, stride: int
) -> list[Index]:
    """Merge the team's partial totals in a tree, and give every member the outcome.

    Members of a team are `stride` threads apart.
    """
    distinct = list(dict.fromkeys(partials))
    if team == 1:
        totals = {partial: program.named("total", partial) for partial in distinct}
        return [totals[partial] for partial in partials]
    boards = {partial: _Board(program, fold, thread) for partial in distinct}
    if program.shuffles and stride == 1:
        totals = _by_subgroups(program, fold, boards, program.value(thread - member), team)
        return [totals[partial] for partial in partials]
    for partial, board in boards.items():
        board.write(partial)
    program.barrier()
    with program.block(f"for (var gap = {team // 2}; gap > 0; gap >>= 1u)"):
        with program.block(f"if ({program.values([member])[0]} < gap)"):
            for board in boards.values():
                board.write(fold.merge(board.read("side", "thread"), board.read("side", f"thread + gap * {stride}")))
        program.barrier()
    leader = program.value(thread - member * stride)
    totals = {partial: board.read("total", leader) for partial, board in boards.items()}
    return [totals[partial] for partial in partials]


def _by_subgroups(program: WGSL, fold: Fold, boards: dict[Index, _Board], leader: str, team: int) -> dict[Index, Index]:
    """By shuffles within each subgroup, and if a team has several, through the boards."""
    totals = {partial: program.named("total", partial, mutable=True) for partial in boards}
    with program.block(f"for (var gap = 1; gap < min(reach, {team}); gap <<= 1u)"):
        for partial, board in boards.items():
            program.assign(totals[partial], fold.merge(totals[partial], board.shuffled(totals[partial])))
    with program.block(f"if (reach < {team})"):
        for partial, board in boards.items():
            board.write(totals[partial])
        program.barrier()
        for partial, board in boards.items():
            program.assign(totals[partial], board.read("side", leader))
        with program.block(f"for (var other = reach; other < {team}; other += reach)"):
            for partial, board in boards.items():
                program.assign(totals[partial], fold.merge(totals[partial], board.read("side", f"{leader} + other")))
    return totals


def preceding(program: WGSL, fold: Fold, own: Index, thread: Expr, team: int) -> Index:
    """For each member of a team of neighbours, the merge of the totals of those before it."""
    if team == 1:
        return fold.starts
    board, member = _Board(program, fold, thread), thread % team
    board.write(own)
    program.barrier()
    with program.block(f"for (var gap = 1; gap < {team}; gap <<= 1u)"):
        merged = fold.merge(board.read("side", "max(thread - gap, 0)"), board.read("side", "thread"))
        program.barrier()
        with program.block(f"if ({program.values([member])[0]} >= gap)"):
            board.write(merged)
        program.barrier()
    earlier = board.read("earlier", "max(thread - 1, 0)")
    return tuple(select(member == 0, start, x) for start, x in zip(fold.starts, earlier, strict=True))
