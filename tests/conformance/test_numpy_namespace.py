"""`twinshade.numpy` against NumPy: each family of functions, NPBench, SciPy and scikit-learn."""

import numpy as np
import pytest
from numpy_calls import CALLS, VIEWS, assert_same, check, lines
from support import run_python, sample, skip_if_unavailable

import twinshade.numpy as tn
from benchmarks import npbench


@pytest.mark.parametrize("line", sample(VIEWS + CALLS), ids=lambda line: line[:40])
def test_a_program_does_what_it_does_in_numpy(way, line):
    check(line)


def random_view(rng, x):
    """A step that makes a view of `x`, or at times a copy, in either namespace."""
    order, mode = rng.permutation(x.ndim), rng.choice(["C", "F"])
    key = tuple(
        int(rng.integers(n))
        if n and rng.random() < 0.15
        else slice(rng.choice([None, 1]), None, rng.choice([1, -1, 2]))
        for n in x.shape
    )
    factor = rng.choice([n for n in (1, 2, 3, 4) if x.size % n == 0])
    steps = [
        lambda y: y[*key, ...],
        lambda y: y.transpose(order),
        lambda y: y.reshape(factor, -1, order=mode),
        lambda y: y.ravel(mode)[None],
        lambda y: y.imag if y.dtype.kind == "c" else y,
    ]
    return steps[rng.choice(5, p=[0.35, 0.2, 0.25, 0.1, 0.1])]


@pytest.mark.parametrize("seed", sample(list(range(40))))
def test_chains_of_views_share_what_numpys_do(backend, seed):
    rng = np.random.default_rng(seed)
    start = np.arange(48).reshape(4, 2, 6).astype(["i4", "f8", "c8"][seed % 3], "CF"[seed % 2])
    theirs, ours = [start.copy("K")], [tn.array(start)]
    for _ in range(4):
        step = random_view(rng, theirs[-1])
        theirs.append(step(theirs[-1]))
        ours.append(step(ours[-1]))
    for views in ours, theirs:
        for x in views[2::2]:
            x[...] = 100 + np.arange(x.size).reshape(x.shape)
    assert_same(ours, theirs)


@pytest.mark.parametrize("number", sample(list(range(54))))
def test_npbench(backend, number):
    with skip_if_unavailable():
        kernel = npbench.Kernel(npbench.names()[number], "S")
    kernel.check(kernel.run(tn)[0], kernel.run(np)[0])


CLIENT = """
import numpy, sklearn, twinshade.numpy as np
from scipy import cluster, fft, integrate, signal, special, stats
from sklearn import decomposition, discriminant_analysis, linear_model, metrics, preprocessing

sklearn.set_config(array_api_dispatch=True)
rng = numpy.random.default_rng(0)
given = rng.uniform(0.5, 2, (12, 3)), rng.random(12), numpy.arange(12) % 2
call = lambda x, y, labels: {}
found = call(*map(np.asarray, given))
assert isinstance(found, np.ndarray | float), type(found)
numpy.testing.assert_allclose(numpy.asarray(found), call(*given), 1e-9, 1e-12)
"""
CLIENTS = lines("""
signal.oaconvolve(x.reshape(-1), y[:3])
cluster.hierarchy.linkage(x, "ward")
cluster.vq.whiten(x) + special.softmax(x, axis=0) + stats.zscore(x)
special.logsumexp(x, axis=0) + stats.skew(x) + stats.gmean(x) + integrate.simpson(x, axis=0)
stats.pearsonr(x[:, 0], y).pvalue
fft.irfft(fft.rfft(y) ** 2)
abs(decomposition.PCA(2, svd_solver="full").fit_transform(x))
linear_model.Ridge(solver="svd").fit(x, y).predict(x)
discriminant_analysis.LinearDiscriminantAnalysis().fit(x, labels).predict_proba(x)
preprocessing.MinMaxScaler().fit_transform(x) + preprocessing.StandardScaler().fit_transform(x)
metrics.r2_score(y, x[:, 0]) + metrics.accuracy_score(labels, labels[::-1])
metrics.pairwise.rbf_kernel(x)
""")


@pytest.mark.parametrize("call", sample(CLIENTS), ids=lambda call: call[:30])
def test_scipy_and_scikit_learn(backend, call):
    """In a process of its own, because SciPy reads its switch once, on import."""
    run_python(CLIENT.format(call), timeout=180, SCIPY_ARRAY_API="1", TWINSHADE_BACKEND=backend)
