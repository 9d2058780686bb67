"""The tuner, with clocks that the tests set."""

import json
from dataclasses import replace

import numpy as np
import pytest
from small_models import write_onnx
from support import assert_close, pretending

import twinshade as ts
from twinshade.cli import main
from twinshade.runtime import trials
from twinshade.runtime.choice import current_choice
from twinshade.runtime.winners import Winners
from twinshade.transforms import tuning

A, B = np.random.default_rng(0).standard_normal((2, 40, 40), np.float32)


@pytest.fixture
def runtime(gpu, monkeypatch, tmp_path):
    """One on which each schedule tried is twice as quick as the one before, and so is the whole."""
    monkeypatch.setenv("TWINSHADE_CACHE", str(tmp_path / "cache"))
    runtime, order, calls = current_choice().runtime(), {}, iter(0.5**n for n in range(99))
    monkeypatch.setattr(runtime, "winners", Winners(runtime.device.info))
    monkeypatch.setattr(trials.Trial, "_time", lambda _, x: 0.5 ** order.setdefault(x.plan.launches, len(order)))
    monkeypatch.setattr(tuning, "_median_seconds", lambda call: (call(), next(calls))[1])
    listed = type(runtime.device.target).schedules
    monkeypatch.setattr(type(runtime.device.target), "schedules", lambda *args: listed(*args)[:2])
    yield runtime
    ts.clear_caches()


def sources(fn, *args):
    with ts.profile() as profile:
        assert_close(fn(*args), A @ B)
    return [launch.source for launch in profile.launches]


def test_winners_are_used_and_remembered_for_this_driver_alone(runtime):
    product = ts.jit(lambda a, b: a @ b, donate=0)
    before, a = sources(product, A, B), ts.asarray(A)
    report = ts.tune(product, a, B)
    assert [(x.ops, x.speedup) for x in report.changes] == [(("matmul",), 2)] and report.is_complete
    assert (after := sources(product, a, B)) != before
    runtime.winners = Winners(runtime.device.info)
    ts.clear_caches()
    assert sources(ts.jit(lambda x, y: x @ y), A, B) == after
    assert not Winners(replace(runtime.device.info, driver="another")).known


def test_nothing_is_kept_unless_the_whole_gets_quicker(runtime, monkeypatch):
    product, times = ts.jit(ts.matmul), iter([1, 2])
    monkeypatch.setattr(tuning, "_median_seconds", lambda call: (call(), next(times))[1])
    before, report = sources(product, A, B), ts.tune(product, A, B)
    assert (report.before, report.after, report.changes) == (1, 1, ())
    assert sources(product, A, B) == before and not runtime.winners.path.exists()


def test_a_schedule_that_writes_nothing_loses(runtime, monkeypatch):
    made = []

    def broken(*args):
        made.append(plan := real(*args))
        return plan if plan.launches == made[0].launches else replace(plan, launches=plan.launches[:-1])

    real = trials.trial_plan
    monkeypatch.setattr(trials, "trial_plan", broken)
    assert ts.tune(ts.matmul, A, B).changes == () and len(made) > 2


def test_the_budget_ends_the_search(runtime):
    report = ts.tune(ts.matmul, A, B, seconds=1e-9)
    assert not report.is_complete and not report.changes and "Time ran out" in str(report)
    for seconds in (0, -1, np.nan, "soon"):
        with pytest.raises(ts.ArgumentError, match="seconds"):
            ts.tune(ts.matmul, A, B, seconds=seconds)


def test_an_interrupt_leaves_the_defaults(runtime, monkeypatch):
    def timed(call):
        if runtime.winners.known:
            call()
            raise KeyboardInterrupt
        return 1

    product = ts.jit(ts.matmul)
    before = sources(product, A, B)
    monkeypatch.setattr(tuning, "_median_seconds", timed)
    with pytest.raises(KeyboardInterrupt):
        ts.tune(product, A, B)
    assert sources(product, A, B) == before and not runtime.winners.path.exists()


@pytest.mark.parametrize(
    ("content", "entry"), [("", 0), ("[]", 0), ('{"format": 1, "schedules": 3}', 0), (None, "Gone(size=3)"), (None, [])]
)
def test_a_damaged_or_stale_file_costs_only_speed(runtime, content, entry):
    before = sources(ts.matmul, *map(ts.asarray, (A, B)))
    ts.tune(ts.matmul, A, B)
    stale = {"format": 1, "schedules": dict.fromkeys(runtime.winners.known, entry)}
    runtime.winners.path.write_text(json.dumps(stale) if content is None else content)
    runtime.winners = Winners(runtime.device.info)
    ts.clear_caches()
    assert sources(ts.matmul, *map(ts.asarray, (A, B))) == before


def test_a_folder_that_cannot_be_made_fails_before_the_search(runtime, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(OSError, match="cache"):
        ts.tune(lambda: pytest.fail("it ran"))


def test_the_command(runtime, tmp_path, capsys, monkeypatch):
    path = write_onnx(
        tmp_path / "model.onnx", "g (float[N, 40] x) => (float[N, N] y) { t = Transpose(x) y = MatMul(x, t) }"
    )
    assert main(["tune", str(path), "--shape", "N=50"]) == 0
    assert "1 of its kernels changed" in capsys.readouterr().out and runtime.winners.path.exists()
    monkeypatch.setenv("TWINSHADE_CACHE", "off")
    assert main(["tune", str(path)]) == 2 and "is off" in capsys.readouterr().err


WORK = {
    "attention": (lambda x: ts.nn.attention(x, x, x, causal=True), (1, 2, 40, 8)),
    "rows": (ts.nn.softmax, (30, 601)),
    "sum": (lambda x: ts.sum(x, axis=1), (30, 601)),
    "scan": (lambda x: ts.cumsum(x, axis=1), (30, 601)),
    "sort": (ts.argsort, (30, 601)),
    "scatter": (lambda x: ts.bincount((x.ravel() * 9).astype(int), length=9), (30, 601)),
}


@pytest.mark.parametrize("name", WORK)
def test_every_schedule_that_hardware_may_try_agrees_with_the_default(name, monkeypatch, tmp_path):
    (fn, shape), verdicts, agrees = WORK[name], [], trials.Trial._agrees
    monkeypatch.setattr(trials.Trial, "_agrees", lambda *args: verdicts.append(agrees(*args)))
    monkeypatch.setattr(trials, "suppress", lambda *_: monkeypatch.context())
    monkeypatch.setattr(tuning, "_TIMING_SECONDS", 0)
    with pretending("webgpu"):
        ts.tune(ts.jit(fn), np.random.default_rng(0).random(shape, np.float32), seconds=600)
    assert verdicts and all(verdicts)
