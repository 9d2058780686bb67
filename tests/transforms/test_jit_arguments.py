"""A replay gives what the plain function would, wherever the change can be seen, and warns of the rest."""

import warnings
from collections import Counter, defaultdict, deque
from copy import copy
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_close

import twinshade as ts


class Foreign:
    """Another library's array."""

    def __init__(self, data):
        self.data = np.array(data, "f4")

    def __array__(self, dtype=None, copy=None):
        return self.data


def test_a_foreign_array_counts_by_its_values(backend):
    traces = []
    total = ts.jit(lambda a: traces.append(1) or ts.sum(ts.asarray(a) * 2))
    t = Foreign([1, 1, 1])
    assert float(total(t)) == 6
    t.data += 10
    assert [float(total(t)), float(total(Foreign([1, 2, 3])))] == [66, 12]
    assert len(traces) == 1


class Layer:
    def __init__(self):
        self.w, self.bias, self.inner = ts.ones(3), 1, SimpleNamespace(scale=np.ones(3))

    @property
    def offset(self):
        return self.bias * 2

    @ts.jit
    def __call__(self, x):
        TRACES.append(1)
        return x * self.w * self.inner.scale + self.offset

    @ts.jit
    def learn(self, x):
        self.w = self.w + x


TRACES = []


def test_a_method_sees_its_attributes_change(backend):
    layer, x = Layer(), np.arange(3.0)
    assert_close(layer(x), x + 2)
    layer.w = layer.w * 5
    assert_close(layer(x), 5 * x + 2)
    TRACES.clear()
    layer.unread = 3
    for step in range(1, 4):
        layer.w[1] += 1
        assert_close(layer(x), x * [5, 5 + step, 5] + 2)
    assert not TRACES
    layer.bias = 3
    layer.inner.scale[:] = 2
    assert_close(layer(x), 2 * x * [5, 8, 5] + 6)


def test_a_method_assigns_to_its_attributes_at_every_call(backend):
    layer = Layer()
    for _ in range(3):
        layer.learn(np.arange(3.0))
    assert_close(layer.w, [1.0, 4, 7])


@pytest.mark.parametrize("slots", [False, True])
def test_a_dataclass_counts_by_its_fields(backend, slots):
    @dataclass(slots=slots)
    class Settings:
        power: int
        shift: object

    apply = ts.jit(lambda s, x: x**s.power + s.shift["by"])
    settings, x = Settings(2, {"by": ts.asarray(1.0)}), np.array([2.0, 3.0])
    assert_close(apply(settings, x), [5.0, 10])
    settings.power = 3
    assert_close(apply(settings, x), [9.0, 28])
    settings.shift["by"] = ts.asarray(-1.0)
    assert_close(apply(settings, x), [7.0, 26])
    assert_close(apply(Settings(1, {"by": 4}), x), [6.0, 7])
    assert "__getattribute__" not in vars(Settings)


def test_a_closed_over_array_stays_a_constant_and_warns(backend):
    w = ts.ones(3)
    scaled = ts.jit(lambda x: x * w)
    scaled(np.ones(3))
    w *= 2
    with pytest.warns(ts.LostWriteWarning, match="pass it as an argument"):
        assert_close(scaled(np.ones(3)), np.ones(3))


def through_a_row(x):
    x[0][1] = 5


def through_a_loop(x):
    for row in x:
        row += 1


def through_a_name(x):
    inner = x[1:-1]
    inner[:] = 1


@pytest.mark.parametrize(("write", "line"), [(through_a_row, 1), (through_a_loop, 2), (through_a_name, 2)])
def test_a_write_to_a_dropped_slice_warns_at_its_line(write, line):
    x = ts.zeros((3, 2))
    with pytest.warns(ts.LostWriteWarning, match="changed nothing") as caught:
        write(x)
    assert (caught[0].filename, caught[0].lineno) == (__file__, write.__code__.co_firstlineno + line)
    assert_close(x, np.zeros((3, 2)))


def test_writes_that_are_not_lost_do_not_warn():
    with warnings.catch_warnings(record=True, action="always") as caught:
        x = ts.zeros((3, 2))
        x[1] += 1
        x[:2] *= 2
        row = x[1]
        row += 1
        total = row.sum()
        del row
    assert not [w for w in caught if w.category is ts.LostWriteWarning]
    assert (float(total), float(x.sum())) == (6, 4)


def plain_and_jitted(step, make, calls):
    """What `calls(step, state)` gives for the plain function, which the jitted one must give too."""
    found = [ts.tree_map(lambda x: np.asarray(x).tolist(), calls(fn, make())) for fn in (step, ts.jit(step))]
    assert found[0] == found[1]
    return found[0]


class Box:
    def __init__(self, **fields):
        vars(self).update(fields)


@pytest.mark.parametrize("kind", [Box, SimpleNamespace])
def test_assignments_reach_all_who_share_an_array_or_a_dict(backend, kind):
    def make():
        model = kind(w=ts.ones(2), table={"b": ts.zeros(2)})
        return model, kind(params=[model.w], table=model.table)

    def step(model, optimiser, x):
        for p in optimiser.params:
            p -= x
        optimiser.table["b"] = optimiser.table["b"] + model.w
        optimiser.table["last"], optimiser.same = x * 2, optimiser.params[0] is model.w
        return model.w.sum()

    def calls(fn, state):
        w = state[0].w
        return [fn(*state, ts.ones(2) * n) for n in range(5)], w, state[0].table, state[1].same

    assert plain_and_jitted(step, make, calls)[1] == [-9, -9]


def test_plain_assignments_are_made_at_every_call(backend):
    def put(decoder, value):
        decoder.cache[decoder.position] = value
        decoder.position += 1
        decoder.scratch, decoder.log = ts.zeros(2), defaultdict(list)

    def calls(fn, decoder):
        for start in (1.0, 4.0, 7.0):
            decoder.position = 0
            for n in range(3):
                fn(decoder, start + n)
                decoder.scratch += 1
                decoder.log["seen"].append(n)
        return decoder.position, decoder.cache, decoder.scratch, decoder.log["seen"]

    assert plain_and_jitted(put, lambda: Box(cache=ts.zeros(3)), calls) == (3, [7, 8, 9], [1, 1], [2])


@dataclass
class State:
    w: object
    scale: int = 1


def test_objects_may_be_made_returned_and_given_twice(backend):
    traces = []
    advance = ts.jit(lambda s, x: traces.append(1) or replace(s, w=s.w + x))
    states = [State(ts.zeros(2))]
    for _ in range(4):
        states.append(advance(states[-1], np.ones(2)))
    assert [s.w.tolist() for s in states] == [[n, n] for n in range(5)] and len(traces) == 2
    both, one, other = ts.jit(lambda a, b: ts.asarray(a.scale + b.scale)), State(0, 1), State(0, 100)
    assert [int(both(one, one)), int(both(one, other))] == [2, 101]


def test_objects_are_followed_through_transforms_and_other_jitted_functions(backend):
    class Model(Box):
        def loss(self, x):
            return ts.sum(x * self.w)

        @ts.jit
        def learn(self, x):
            self.w = self.w + x

    model, x = Model(w=ts.ones(2)), np.ones(2)
    slope, outer = ts.jit(ts.grad(model.loss)), ts.jit(lambda x: model.learn(x * 2))
    for n in range(3):
        assert slope(x).tolist() == [1 + 2 * n] * 2
        ts.explain(model.learn, x)
        outer(x)
    with pytest.raises(ts.TraceError, match="attribute 'w'"):
        ts.jit(lambda m: ts.cond(False, lambda: m.learn(x), lambda: None))(model)
    assert model.w.tolist() == [7, 7]


def test_a_donated_object_is_written_in_place(backend):
    @ts.jit(donate=0)
    def put(decoder, value):
        decoder.cache[decoder.position] = value * decoder.weight
        decoder.position = decoder.position + 1

    decoder = Box(cache=ts.zeros((1024, 64)), position=ts.asarray(0), weight=ts.ones(64))
    for n in range(6):
        if n == 3:
            ts.clear_caches()
            before = ts.memory().peak_bytes
        put(decoder, float(n))
    assert ts.memory().peak_bytes - before < decoder.cache.nbytes / 8
    assert decoder.cache[:7, 3].tolist() == [0, 1, 2, 3, 4, 5, 0] and float(decoder.weight.sum()) == 64


def test_odd_attributes_are_harmless_and_a_restless_one_is_named(backend):
    def scaled(box, x):
        box.calls += 1
        return x * box.settings["k"] * len(box.words)

    box, jitted = Box(calls=0, settings={"k": 2}, words=dict.fromkeys(range(5000))), ts.jit(scaled)
    box.settings["self"] = box.settings
    with pytest.warns(RuntimeWarning, match="'calls' keeps changing"):
        assert [int(jitted(box, np.array(1))) for _ in range(20)] == [10000] * 20
    assert box.calls == 20


def test_other_kinds_of_change_are_replayed_or_traced_again(backend):
    class Thing(Box):
        def act(self, x):
            return x

    def step(thing, x):
        thing.counts["a"] += 1
        thing.recent.append(x * 2)
        thing.totals += 1
        del thing.scrap
        return thing.act(x) * thing.counts["a"] * copy(thing.settings).scale * thing.totals

    def calls(fn, thing):
        found = []
        for n in range(6):
            thing.scrap, thing.settings.scale = 0, n // 4 + 1
            if n % 2:
                thing.counts["a"], thing.totals[:] = 1, 0
            if n == 5:
                thing.act = ts.negative
            found += [fn(thing, ts.ones(2) * n), hasattr(thing, "scrap")]
        return found, list(thing.recent), thing.totals, thing.counts["a"]

    def make():
        return Thing(counts=Counter(a=1), recent=deque(maxlen=1), totals=np.zeros(2, "f4"), settings=Box(scale=1))

    assert plain_and_jitted(step, make, calls)[1:] == ([[10, 10]], [1, 1], 2)
