"""What several test files share."""

import dataclasses
import gc
import os
import random
import subprocess
import sys
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import twinshade as ts
from benchmarks.measuring import Unavailable
from twinshade.backends.common import target
from twinshade.backends.webgl import capabilities as webgl
from twinshade.backends.webgpu import capabilities as webgpu
from twinshade.backends.webgpu.schedules import products
from twinshade.core.host import to_host
from twinshade.runtime.choice import current_choice
from twinshade.testing.compare import compare

HEADLESS = {"standalone": True, **({"backend": "egl"} if sys.platform == "linux" else {})}  # for moderngl
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX's files")
BACKENDS = ("webgpu", "webgl", "cpu")
ROOT = Path(__file__).resolve().parent.parent
# Statements that lose `device`.
LOSE = {
    "webgpu": "device.gpu.destroy()",
    # A context cannot be made to reset on demand, so this one only says that it did.
    "webgl": "type(gl := device.context).error = property(lambda c: 'GL_CONTEXT_LOST' if c is gl else 'GL_NO_ERROR')",
}


def assert_close(got, want, rtol=None, atol=None, *, elementwise=False):
    """Shape, dtype (64 bits read as 32) and values, by the parity harness's tolerance."""
    __tracebackhide__ = True
    difference = compare(np.asarray(got), to_host(want), rtol, atol, elementwise=elementwise)
    assert difference.ok, f"{difference}\ngot  {np.asarray(got)!r}\nwant {want!r}"


def assert_transformed(got, want):
    """Within five roundings of a whole spectrum's norm."""
    assert got.shape == want.shape
    assert np.linalg.norm(np.asarray(got) - want) < 6e-7 * np.linalg.norm(want)


@contextmanager
def pretending(backend, **capabilities):
    """Generate for hardware at the standard's own limits, or for these."""
    with ts.use_backend(backend):
        device = current_choice().runtime().device
        real, module = device.target, webgpu if backend == "webgpu" else webgl
        device.target = dataclasses.replace(real, capabilities=module.Capabilities(**capabilities))
        ts.clear_caches()
        try:
            yield
        finally:
            device.target = real
            ts.clear_caches()


@contextmanager
def only_schedule(lister, schedule, **capabilities):
    """On WebGPU as for hardware, where `lister` in its `products` offers nothing else and no cache holds a program."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TWINSHADE_CACHE", "off")
        patch.setattr(products, lister, lambda *_: [schedule])
        patch.setattr(target, "_generate", target._generate.__wrapped__)
        with pretending("webgpu", workgroup_bytes=2**15, **capabilities):
            yield


def offered(feature):
    """True, or else the test skips: WebGPU's optional features are not on every device."""
    with ts.use_backend("webgpu"):
        return getattr(current_choice().runtime().device.target.capabilities, feature) or pytest.skip(
            f"this device lacks {feature}"
        )


def reference_data(name):
    """A part of the reference material. A missing one fails if TWINSHADE_REFERENCE names the folder, or else skips."""
    named = os.environ.get("TWINSHADE_REFERENCE")
    path = Path(named or ROOT.parent / "shared") / name
    if not path.exists():
        if named:
            pytest.fail(f"the reference data in {named} lacks {name!r}", pytrace=False)
        pytest.skip(f"no reference data {name!r} beside the checkout", allow_module_level=True)
    return path


@contextmanager
def skip_if_unavailable():
    """Skip the test, naming the program or package that a helper of the benchmarks lacks."""
    try:
        yield
    except Unavailable as reason:
        pytest.skip(str(reason))


@contextmanager
def skip_if_unreachable():
    """Around downloads from the Hub."""
    try:
        yield
    except OSError as error:
        pytest.skip(f"cannot download: {error}")


def sample_seed():
    """TWINSHADE_SEED, or else the commit, so that each commit tries other cases and any run can be repeated."""
    if seed := os.environ.get("TWINSHADE_SEED"):
        return seed
    try:
        return subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=ROOT, text=True, stderr=subprocess.DEVNULL)[
            :12
        ]
    except (OSError, subprocess.CalledProcessError):  # not a clone
        return "0"


def sample(items, least=1):
    """All of `items`, or under TWINSHADE_SAMPLE=share a seeded share of them."""
    items, share = list(items), float(os.environ.get("TWINSHADE_SAMPLE", "1"))
    count = min(len(items), max(least, round(len(items) * share)))
    return [items[n] for n in sorted(random.Random(sample_seed()).sample(range(len(items)), count))]


def run_python(code, *, timeout=120, **environment):
    """Run `code` in a new interpreter, with `np` and `ts` imported, and return the finished process."""
    script = f"import numpy as np, twinshade as ts\n{textwrap.dedent(code)}"
    settings = {name: value for name, value in os.environ.items() if name != "TWINSHADE_BACKEND"} | environment
    done = subprocess.run([sys.executable, "-c", script], env=settings, capture_output=True, text=True, timeout=timeout)
    assert done.returncode == 0, done.stderr
    return done


def cached_file(name, write):
    """A file that is slow to make, kept outside the checkout. `write(path)` makes it the first time."""
    path = Path.home() / ".cache" / "twinshade-tests" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished = path.with_name(f"{os.getpid()}-{name}")
        write(unfinished)
        unfinished.replace(path)
    return path


def link(path, target):
    """A symbolic link, or else the test skips: Windows allows them only to some users, and Wine makes none."""
    with suppress(OSError):
        path.symlink_to(target)
    if not path.is_symlink():
        pytest.skip("cannot make a symbolic link here")


def resident_bytes():
    status = Path("/proc/self/statm")
    if sys.platform != "linux":
        pytest.skip("reads resident memory from /proc")
    gc.collect()
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
