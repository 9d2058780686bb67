"""Sampling for the long files, and a browser for the tests of exports."""

import shutil
from collections import defaultdict
from contextlib import ExitStack

import pytest
from browsing import RENAMED_DRIVER
from support import sample, skip_if_unavailable

from benchmarks import chromium

# Most files here sample their own lists of cases. These have few tests but long ones, so tests are sampled.
LONG = ("accuracy", "complex_maths", "distributed", "long_runs", "onnx_models", "resnet", "training_examples")
LONG += ("torch_compile", "torch_examples", "torch_import")


def pytest_collection_modifyitems(config, items):
    by_file = defaultdict(list)
    for item in items:
        if item.path.stem.removeprefix("test_") in LONG:
            by_file[item.path].append(item)
    left_out = {item for own in by_file.values() for item in set(own) - set(sample(own, least=2))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return tmp_path_factory.mktemp("site")


@pytest.fixture(scope="module")
def page(site):
    with ExitStack() as stack:
        with skip_if_unavailable():
            opened = stack.enter_context(chromium.opened(site))
        opened.evaluate(f"() => {RENAMED_DRIVER}")
        yield opened


@pytest.fixture
def folder(site, tmp_path):
    """A new name in the site."""
    yield site / tmp_path.name
    shutil.rmtree(site / tmp_path.name, ignore_errors=True)


@pytest.fixture
def tab(page):
    """A page of its own, for tests that navigate or change the browser's objects."""
    opened = page.context.browser.new_page(base_url=page.url)
    opened.add_init_script(RENAMED_DRIVER)
    opened.goto("/")
    yield opened
    opened.close()
