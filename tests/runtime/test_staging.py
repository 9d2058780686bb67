"""What a killed writer leaves is removed by the next one, and nothing else is."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import link

import twinshade as ts
from twinshade.runtime import disk_cache
from twinshade.runtime.staging import staging

WRITERS = {
    "save": lambda folder: ts.save_parameters(folder / "result", [1.0]),
    "export": lambda folder: ts.export(ts.exp, [ts.ones(2, device="cpu")], folder / "result"),
    "plan": lambda folder: disk_cache._store(folder / "result", {}),
}
STALLED = """
import os, pathlib, runpy, sys
def stall(*paths):
    print("about to move", flush=True)
    sys.stdin.read()
write = runpy.run_path(sys.argv[1])["WRITERS"][sys.argv[2]]
os.replace = os.rename = stall
write(pathlib.Path(sys.argv[3]))
"""


@pytest.mark.parametrize("kind", WRITERS)
def test_a_writers_files_stay_until_it_is_killed(kind, tmp_path):
    command = [sys.executable, "-c", STALLED, __file__, kind, tmp_path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as writer:
        assert writer.stdout.readline().strip() == b"about to move"
        partial = set(tmp_path.rglob("*"))
        WRITERS[kind](tmp_path)
        assert partial and partial < set(tmp_path.rglob("*"))
        writer.kill()
    WRITERS[kind](tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["result"]


def test_the_users_files_stay_whatever_their_names(tmp_path):
    for name in ("mine/lock", "mine/files/a", ".twinshade-a.partial/lock", f".twinshade-{'1' * 16}.partial/files/a"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    link(tmp_path / f".twinshade-{'2' * 16}.partial", "mine")
    (tmp_path / f".twinshade-{'3' * 16}.partial").touch()
    before = set(tmp_path.rglob("*"))
    WRITERS["save"](tmp_path)
    assert set(tmp_path.rglob("*")) == before | {tmp_path / "result"}


def test_writers_do_not_disturb_each_other(tmp_path):
    def write(number):
        with staging(tmp_path) as folder:
            (folder / "file").write_text(str(number))
            return int((folder / "file").read_text())

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(write, range(600))) == list(range(600))
    assert not list(tmp_path.iterdir())
