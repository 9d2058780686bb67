"""What several test files share."""

import gc
import os
import random
import subprocess
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from benchmarks.measuring import Unavailable
from twinshade.core.host import to_host
from twinshade.testing.compare import compare

BACKENDS = ("webgpu", "webgl", "cpu")
ROOT = Path(__file__).resolve().parent.parent


def assert_close(got, want, rtol=None, atol=None):
    """Shape, dtype (64 bits read as 32) and values, by the parity harness's tolerance."""
    __tracebackhide__ = True
    difference = compare(np.asarray(got), to_host(want), rtol, atol)
    assert difference.ok, f"{difference}\ngot  {np.asarray(got)!r}\nwant {want!r}"


def reference_data(name):
    """A folder of the reference material beside the checkout, or a skip that names it."""
    path = Path(os.environ.get("TWINSHADE_REFERENCE", ROOT.parent / "shared")) / name
    if not path.exists():
        pytest.skip(f"no reference data {name!r} beside the checkout", allow_module_level=True)
    return path


@contextmanager
def skip_if_unavailable():
    """Skip the test, naming the program or package that a helper of the benchmarks lacks."""
    try:
        yield
    except Unavailable as reason:
        pytest.skip(str(reason))


def sample(items, least=1):
    """All of `items`, or under TWINSHADE_SAMPLE=share a seeded share of them."""
    items, share = list(items), float(os.environ.get("TWINSHADE_SAMPLE", "1"))
    count = min(len(items), max(least, round(len(items) * share)))
    return [items[n] for n in sorted(random.Random(0).sample(range(len(items)), count))]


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


def resident_bytes():
    status = Path("/proc/self/statm")
    if not status.exists():
        pytest.skip("reads resident memory from /proc")
    gc.collect()
    return int(status.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
