"""The cipher against its published answers, and the distributions against SciPy's."""

import pickle

import numpy as np
import pytest
from scipy import stats

import twinshade as ts
from twinshade.random.keys import words

# Key, counter and result of threefry2x32 with 20 rounds, from the known answers of Random123.
KNOWN = [
    ((0, 0), (0, 0), [0x6B200159, 0x99BA4EFE]),
    ((0xFFFFFFFF, 0xFFFFFFFF), (0xFFFFFFFF, 0xFFFFFFFF), [0x1CB996FC, 0xBB002BE7]),
    ((0x13198A2E, 0x03707344), (0x243F6A88, 0x85A308D3), [0xC4923A9C, 0x483DF7A0]),
]


def test_known_answers(backend):
    for key, counter, want in KNOWN:
        assert [int(word) for word in words("test", np.array(key, np.uint32), (), *counter)] == want


def test_a_jitted_function_draws_from_the_key_that_it_is_given(backend):
    draw = ts.jit(lambda key: ts.random.uniform(key, 5))
    keys = [ts.random.key(seed) for seed in (1, 2**40)]
    with ts.use_backend("cpu"):
        wanted = [np.asarray(ts.random.uniform(key, 5)).tolist() for key in keys]
    assert [np.asarray(draw(key)).tolist() for key in keys] == wanted
    assert wanted[0] != wanted[1]


def test_distributions():
    rng, n, p = ts.random.default_rng(0), 20_000, np.array([0.1, 0.2, 0.3, 0.4])
    with ts.use_backend("cpu"):
        assert stats.kstest(np.asarray(rng.uniform(-1, 2, n)), stats.uniform(-1, 3).cdf).pvalue > 1e-3
        assert stats.kstest(np.asarray(rng.normal(1, 2, n)), stats.norm(1, 2).cdf).pvalue > 1e-3
        assert stats.chisquare(np.bincount(np.asarray(rng.integers(-3, 4, n)) + 3, minlength=7)).pvalue > 1e-3
        for drawn in (rng.choice(4, n, p=p), ts.random.categorical(ts.random.key(0), np.log(p), shape=n)):
            assert stats.chisquare(np.bincount(np.asarray(drawn)), n * p).pvalue > 1e-3
        order = np.asarray(rng.permutation(2000))
        assert sorted(order) == list(range(2000))
        assert stats.spearmanr(order, range(2000)).pvalue > 1e-3
        assert sorted(np.asarray(rng.choice(4, 2, replace=False, p=[0, 0.5, 0, 0.5]))) == [1, 3]
        assert float(rng.random(n, ts.float16).max()) < 1


def test_a_generator_pickles_with_its_place_and_outlives_its_key():
    with ts.use_backend("cpu"):
        key = ts.random.key(3)
        rng = ts.random.default_rng(key)
        first, twin = float(rng.random()), pickle.loads(pickle.dumps(rng))
        key[0] = 1
        assert first != float(twin.random()) == float(ts.random.default_rng(rng).random())


def test_edges():
    with ts.use_backend("cpu"):
        key = ts.random.key(0)
        assert ts.random.fold_in(key, -1).tolist() == ts.random.fold_in(key, 2**32 - 1).tolist()
        assert ts.random.choice(0, 0, p=[]).shape == (0,)
        for replace in (True, False):
            assert 2 not in ts.random.choice(3, 2, replace, p=[0.8, 0.2, 1 - 0.8 - 0.2]).tolist()
        assert ts.random.integers(key, 2, np.int8([-128, 126]), [-127, 127], dtype=ts.int8).tolist() == [-128, 126]


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (ts.ArgumentError, lambda key: ts.random.uniform(0, 3)),
        (ts.ArgumentError, lambda key: ts.random.key(-1)),
        (ts.ArgumentError, lambda key: ts.random.integers(key, 3, 5, 5)),
        (ts.RangeError, lambda key: ts.random.integers(key, 3, 257, dtype=ts.uint8)),
        (ts.ArgumentError, lambda key: ts.random.integers(key, 2, [5, 5], [2, 9])),
        (ts.RangeError, lambda key: ts.random.integers(key, 2, [9, 257], dtype=ts.uint8)),
        (ts.ShapeError, lambda key: ts.random.integers(key, 2, [[1], [1, 2]])),
        (ts.ArgumentError, lambda key: ts.random.choice(3, p=[0, 0, 0])),
        (ts.ArgumentError, lambda key: ts.random.choice(3, p=[-1, 1, 1])),
        (ts.ArgumentError, lambda key: ts.random.choice(2, p=[np.nan, 1])),
        (ts.ArgumentError, lambda key: ts.random.choice(3, 2, replace=False, p=[1, 0, 0])),
        (ts.ArgumentError, lambda key: ts.random.default_rng(np.array([1, 2]))),
        (ts.ShapeError, lambda key: ts.random.normal(key, 3, loc=np.zeros(2))),
        (ts.TraceError, lambda key: ts.jit(lambda x: x + ts.random.default_rng(key).random())(np.ones(1))),
    ],
)
def test_bad_input(error, call):
    with ts.use_backend("cpu"), pytest.raises(error):
        call(ts.random.key(0))
