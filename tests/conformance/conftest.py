"""Most files here sample their own lists of cases. These have few tests but long ones, so tests are sampled."""

from collections import defaultdict

from support import sample

LONG = ("accuracy", "complex_maths", "distributed", "long_runs", "onnx_models", "resnet", "training_examples")


def pytest_collection_modifyitems(config, items):
    by_file = defaultdict(list)
    for item in items:
        if item.path.stem.removeprefix("test_") in LONG:
            by_file[item.path].append(item)
    left_out = {item for own in by_file.values() for item in set(own) - set(sample(own, least=2))}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = [item for item in items if item not in left_out]
