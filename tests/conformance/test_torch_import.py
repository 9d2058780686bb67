"""`ts.from_torch`, against the same module run by PyTorch."""

import pickle

import numpy as np
import pytest
from browsing import BROWSER_BACKENDS, run_export
from novelty import watching
from pages import run_page
from support import assert_close, run_python
from torch_modules import Calling

import twinshade as ts
from twinshade.core import trees

torch = pytest.importorskip("torch")
nn, F, Dim = torch.nn, torch.nn.functional, torch.export.Dim


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_same(got, want):
    (ours, structure), (theirs, wanted) = trees.flatten(got), trees.flatten(want)
    assert structure == wanted
    for x, y in zip(ours, theirs, strict=True):
        assert_close(x, y.detach().numpy(), 1e-4, 1e-5)


class Nested(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(3, 2)

    def forward(self, pair, factor, *, extra):
        y = self.layer(pair[0] + pair[1]) * factor
        return {"y": y, "parts": [y.argmax(1), (extra["z"] + 1,)]}


def nested_example():
    return ([torch.randn(4, 3), torch.randn(3)], 2), {"extra": {"z": torch.arange(5)}}


def test_inputs_and_outputs_nest(backend):
    module, (args, kwargs) = Nested(), nested_example()
    model, want = ts.from_torch(module, *nested_example()), module(*args, **kwargs)
    assert [info.name for info in model.inputs] == ["pair.0", "pair.1", "extra.z"]
    assert_same(model(*args, **kwargs), want)
    assert_same(model(pair=args[0], **kwargs), want)
    outputs = model.run({"pair.0": args[0][0], "pair.1": args[0][1], "extra.z": kwargs["extra"]["z"]})
    assert {name: x.dtype for name, x in outputs.items()} == {"y": "f4", "parts.0": "i8", "parts.1.0": "i8"}


def test_mistakes_are_named():
    module, (args, kwargs) = Nested(), nested_example()
    model = ts.from_torch(torch.export.export(module, args, kwargs))
    wrong = {
        "'factor' was 2 in the example": lambda: model(args[0], 3, **kwargs),
        "'pair' must be a list or tuple of 2": lambda: model(args[0][:1], 2, **kwargs),
        r"no input 'extra\.y'": lambda: model(*args, extra={"y": 1}),
        r"missing: extra\.z": lambda: model(*args),
        r"has shape \(5, 3\)": lambda: model([np.ones((5, 3)), np.ones(3)], **kwargs),
        "needs example inputs": lambda: ts.from_torch(module),
        "give a torch.nn.Module or an ExportedProgram, not str": lambda: ts.from_torch("model.pt", args),
        "precision": lambda: ts.from_torch(module, args, kwargs, precision="int8"),
    }
    for message, call in wrong.items():
        with pytest.raises((ts.InputError, ts.ArgumentError), match=message):
            call()


class Difference(nn.Module):
    def forward(self, a, b):
        return {"x.y": a - b, "x": {"y": a + b}}


def test_arguments_by_position_are_in_the_order_of_forward_and_like_paths_stay_apart(backend):
    module, (a, b) = Difference(), torch.randn(2, 3)
    assert_same(ts.from_torch(module, {"b": b, "a": a})(a, b), module(a, b))


def test_an_example_that_does_not_fit_is_named():
    module, x = nn.Linear(2, 2), torch.ones(2)
    wrong = {
        r"Linear.forward\(input\): too many": lambda: ts.from_torch(module, (x, x)),
        "as one argument, put it in a tuple": lambda: ts.from_torch(module, {"x": x}),
        "kwargs must be a dict, not Tensor": lambda: ts.from_torch(module, x, x),
        "TorchScript": lambda: ts.from_torch(torch.jit.ScriptModule(), x),
        r"model\(\*\*inputs\)": lambda: ts.from_torch(module, x)({"input": x}),
    }
    for message, call in wrong.items():
        with pytest.raises((ts.InputError, ts.ArgumentError), match=message):
            call()


def test_dynamic_shapes_are_lengths(gpu):
    module = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    axes = {"src": {0: Dim("batch"), 1: Dim("tokens", max=20)}}
    model = ts.from_torch(module, torch.randn(2, 5, 8), dynamic_shapes=axes)
    assert model.inputs[0].shape == model.outputs[0].shape == ("batch", "tokens", 8)
    assert_same(model(x := torch.randn(1, 1, 8)), module(x))
    model(torch.randn(3, 9, 8))
    with watching() as new:
        assert_same(model(x := torch.randn(4, 14, 8)), module(x))
    assert not new.plans
    with pytest.raises(ts.InputError, match="size 21, but the model was exported for sizes from 0 to 20"):
        model(torch.randn(1, 21, 8))


def test_a_pickle_runs_without_pytorch(tmp_path):
    module, x = nn.Sequential(nn.Conv1d(2, 3, 3), nn.GroupNorm(1, 3), nn.GELU()), torch.randn(1, 2, 6)
    (tmp_path / "model").write_bytes(pickle.dumps((ts.from_torch(module, x), x.numpy(), module(x).detach().numpy())))
    run_python(f"""
        import pickle, sys
        assert "torch" not in sys.modules
        sys.modules["torch"] = None
        model, x, y = pickle.loads(open({str(tmp_path / "model")!r}, "rb").read())
        np.testing.assert_allclose(model(x), y, atol=1e-5)
    """)


def test_it_is_a_model_like_any_other(tmp_path):
    module, x = nn.Sequential(nn.Linear(4, 3), nn.Tanh()), torch.randn(2, 4)
    model, want = ts.from_torch(module, x), module(x)
    with torch.no_grad():
        module[0].weight.zero_()  # the model has a copy
    assert ts.parity(model, x.numpy()).ok and "1 linear" in str(model) and ts.explain(model, x.numpy()).launches
    assert_same(ts.jit(model)(x.numpy()), want)
    assert_same(ts.vmap(model)(x.numpy()[None])[0], want)


def test_it_exports_to_the_browser(page, folder):
    module, x = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval(), torch.randn(2, 5, 8)
    ts.export(ts.from_torch(module, x), [x.numpy()], folder)
    for target in BROWSER_BACKENDS:
        assert_same(run_export(page, folder.name, target)[0], module(x))


def test_training_follows_pytorch_and_goes_back_by_load_state_dict(backend):
    def network():
        layers = nn.Embedding(7, 4), nn.Conv1d(5, 3, 3, padding=1), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(4, 7)
        layers[-1].weight = layers[0].weight
        return nn.Sequential(*layers)

    module, ids, labels = network(), torch.randint(7, (6, 5)), torch.randint(7, (6, 3))
    model, optimizer = ts.from_torch(module, ids), ts.optim.SGD(0.1, 0.9)
    assert list(model.parameters) == [name for name, _ in module.named_parameters()]

    def loss(params, buffers):
        logits, buffers = model.apply(params | buffers, ids, return_buffers=True)
        return ts.nn.cross_entropy(logits, labels.numpy()), buffers

    @ts.jit
    def step(params, buffers, state):
        grads, buffers = ts.grad(loss, has_aux=True)(params, buffers)
        params, state = optimizer.update(params, ts.optim.clip_by_norm(grads, 0.5), state)
        return params, buffers, state

    carried = model.parameters, model.buffers, optimizer.init(model.parameters)
    theirs = torch.optim.SGD(module.parameters(), 0.1, 0.9)
    for _ in range(3):
        carried = step(*carried)
        theirs.zero_grad()
        F.cross_entropy(module(ids).mT, labels).backward()
        nn.utils.clip_grad_norm_(module.parameters(), 0.5)
        theirs.step()
    other = network()
    other.load_state_dict({name: torch.from_dlpack(x) for name, x in (carried[0] | carried[1]).items()}, strict=False)
    torch.testing.assert_close(other.state_dict(), module.state_dict(), rtol=1e-4, atol=1e-5)


def assert_same_gradients(model, module, x):
    y = module(x)
    g = torch.randn_like(y)
    got, pull = ts.vjp(lambda params: model.apply(params, x), model.parameters)
    assert_same((got, *pull(g.numpy())[0].values()), (y, *torch.autograd.grad(y, module.parameters(), g)))


def with_a_constant_part(h):
    with torch.autocast("cpu", enabled=False), torch.no_grad():
        target = h * 2
        target += h
        target[0] = h[1]
        peaks, view = h.max(0).values, h.T
        with torch.enable_grad():
            inner = h.sin()
    with torch.inference_mode():
        offset = h.cos()
    return h * target * peaks * view.T * inner + offset


GRADIENTS = {
    "no_grad": lambda: nn.Sequential(nn.Linear(3, 3), Calling(with_a_constant_part)),
    "data": lambda: nn.Sequential(nn.Linear(3, 3), Calling(lambda h: h * h.data)),
    "spectral norm": lambda: nn.utils.parametrizations.spectral_norm(nn.Linear(3, 9)),
    "bounds": lambda: nn.Sequential(nn.PReLU(init=0), Calling(lambda h: h.clamp(min=0) + (-h).clamp(-1, 0) * 3)),
    "elu at 0": lambda: nn.Sequential(nn.PReLU(init=0), Calling(lambda h: F.elu(h) + F.selu(h))),
    "frequencies": lambda: nn.Sequential(Calling(lambda x: x.argmax(1)), nn.Embedding(3, 2, scale_grad_by_freq=True)),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradients_are_the_modules(backend, name):
    module, x = GRADIENTS[name](), torch.randn(5, 3)
    with torch.no_grad():  # which is not the module's doing
        model = ts.from_torch(module, x)
    assert_same_gradients(model, module, x)


def test_a_module_made_in_inference_mode(backend):
    def network():
        return nn.Sequential(nn.Linear(3, 3), Calling(lambda h: h * torch.no_grad()(torch.sin)(h)))

    module, x = network(), torch.randn(5, 3)
    with torch.inference_mode():
        other = network()
        other.load_state_dict(module.state_dict())
    assert_same_gradients(ts.from_torch(other, x), module, x)


class Doubling(torch.autograd.Function):
    forward = staticmethod(lambda _, x: x * 2)
    backward = staticmethod(lambda _, g: g * 2)


@pytest.mark.filterwarnings("error:the gradient")
def test_a_gradient_that_may_differ_warns():
    module, x, ids = nn.Sequential(nn.Linear(3, 3), Calling(Doubling.apply)), torch.randn(5, 3), torch.tensor([0, 2])
    model = pickle.loads(pickle.dumps(ts.from_torch(module, x)))
    assert_same(model(x), module(x))
    with pytest.warns(UserWarning, match="autograd.Function"):
        assert_same_gradients(model, module, x)
    program = torch.export.export(nn.Sequential(module[0], Calling(torch.no_grad()(torch.sin))), (x,))
    for reason, source, given in (("no_grad", [program], x), ("'weight'", [nn.Embedding(3, 2, max_norm=1), ids], ids)):
        model = ts.from_torch(*source)
        with pytest.warns(UserWarning, match=reason):
            ts.vjp(lambda params: model.apply(params, given), model.parameters)  # noqa: B023


def test_buffers_with_several_names(backend):
    norm, x = nn.BatchNorm1d(3), torch.randn(5, 3)
    module = nn.Sequential(norm, nn.Tanh(), norm)
    assert_same(ts.from_torch(module, x).apply({}, x, return_buffers=True), (module(x), dict(module.named_buffers())))


def test_second_derivatives_of_batch_statistics(backend):
    module, x, w = nn.BatchNorm1d(3), torch.randn(5, 3, requires_grad=True), torch.randn(5, 3)
    model = ts.from_torch(module, x)
    slope = ts.grad(lambda x: ts.sum(ts.sin(model(x) * w.numpy())))
    (first,) = torch.autograd.grad((module(x) * w).sin().sum(), x, create_graph=True)
    got = ts.grad(lambda x: ts.sum(slope(x) ** 2))(x.detach().numpy())
    assert_same(got, torch.autograd.grad(first.square().sum(), x)[0])


def test_dropout_draws_from_the_key(backend):
    x = np.ones(4000, np.float32)
    model = ts.from_torch(nn.Dropout(0.25), x)
    drop = ts.jit(lambda key: model.apply({}, x, random_key=key))
    first, again, second = (np.asarray(drop(ts.random.key(seed))) for seed in (1, 1, 2))
    assert (first == again).all() and (first != second).any() and (np.asarray(model(x)) != model(x)).any()
    assert abs((first == 0).mean() - 0.25) < 0.03 and abs(first.mean() - 1) < 0.04


DRAWS = {
    "uniform": lambda x: x.clone().uniform_(-1, 3),
    "normal": lambda x: torch.normal(x, 2.0) + torch.randn_like(x),
    "log normal": lambda x: x.clone().log_normal_(1, 0.5),
    "exponential": lambda x: x.clone().exponential_(2),
    "geometric": lambda x: x.clone().geometric_(0.2),
    "cauchy": lambda x: x.clone().cauchy_(1, 2),
    "bernoulli": lambda x: torch.bernoulli(x * 0.3),
    "integers": lambda x: torch.randint(2, 9, x.shape) + torch.randint_like(x, 3),
    "permutation": lambda x: torch.randperm(len(x))[:2000],
    "multinomial": lambda x: torch.multinomial(x[:4].cumsum(0), len(x), True),
    "without replacement": lambda x: torch.multinomial(x.view(-1, 4).cumsum(1), 2)[:, 1],
    "rrelu": lambda x: F.rrelu(-x, training=True),
    "channel dropout": lambda x: F.dropout2d(x.view(50, -1, 1, 1), 0.3).flatten(),
    "attention": lambda x: F.scaled_dot_product_attention(
        (q := x.view(500, 4, 4, 1)), q[:, :2].cumsum(2), q[:, :2].cumsum(2), None, 0.3, True, enable_gqa=True
    ).flatten(),
    "alpha dropout": lambda x: F.alpha_dropout(x, 0.3, True).round(decimals=3),
}


@pytest.mark.parametrize("name", DRAWS)
def test_random_ops_have_pytorchs_distributions(backend, name):
    from scipy.stats import ks_2samp

    x = torch.ones(8000)
    got = ts.from_torch(Calling(DRAWS[name]), x).apply({}, x, random_key=ts.random.key(0))
    assert ks_2samp(np.round(got, 4), np.round(DRAWS[name](x).numpy(), 4)).pvalue > 1e-3


def attend(x):
    mask = torch.arange(5)[:, None] > torch.arange(5)  # its first row hides everything
    q = x.view(1, 4, 5, 2)
    return F.scaled_dot_product_attention(q, q[:, :2], q[:, 2:], mask, enable_gqa=True)


FUNCTIONS = {
    "branch": lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)),
    "loop": lambda x: torch.while_loop(lambda y: y.abs().sum() < 999, lambda y: (y * 2,), (x,))[0],
    "sizes from the data": lambda x: (x[x > 0].cumsum(0), x[:, 0].nonzero(), x.sum().item() * x),
    "attention": attend,
    "integers": lambda x: [(n := (x * 50).long()) // 7, n % -7, n.div(7, rounding_mode="trunc"), n**2, n >> 1, ~n & 5],
    "divisors": lambda x: (torch.gcd(n := (x * 50).int(), n.flip(0)), torch.lcm(n, n.flip(0))),
    "booleans": lambda x: ((a := x > 0) + (b := x < 1), a * b, a ^ b, a.sum(), a.cumsum(0), a.max(), a.int().argmax()),
    "bytes": lambda x: ((n := (x.abs() * 50).byte()) + 200, n - 100, n.sum(), n.float() / 255, n > 300),
    "sentinels": lambda x: x.long().masked_fill(x > 0, torch.iinfo(torch.long).min).max(1)[0] > -9,
    "masks": lambda x: x.masked_fill(x > 0, torch.finfo(x.dtype).min).softmax(1),
    "writes through views": lambda x: ((y := x.clone())[1:, ::2].mul_(2).T[0].add_(1), y.diagonal().zero_(), y),
    "autocast off": lambda x: torch.autocast("cpu", enabled=False)(torch.no_grad()(torch.sin))(x),
    "short-time transform": lambda x: torch.stft(x.flatten(), 8, 2, window=torch.hann_window(8), return_complex=True),
    "windows": lambda x: (
        x[0] * torch.bartlett_window(8) + torch.kaiser_window(8) + torch.hamming_window(8, False) + torch.fft.fftfreq(8)
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(backend, name):
    module, x = Calling(FUNCTIONS[name]), torch.randn(5, 8)
    model = ts.from_torch(module, x)
    for given in (x, -x):
        assert_same(model(given), module(given))


RECURRENT = {
    "lstm": lambda: nn.LSTM(3, 5, 2, bidirectional=True, proj_size=2),
    "gru": lambda: nn.GRU(3, 4, batch_first=True, bidirectional=True),
    "rnn": lambda: nn.RNN(3, 4, 2, nonlinearity="relu", bias=False),
}


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_stay_whole(backend, name):
    module, x = RECURRENT[name](), torch.randn(6, 7, 3)
    model = ts.from_torch(module, x)
    assert f"1 {name}" in str(model)
    assert_same(model(x), module(x))
    grads = ts.grad(lambda params: ts.sum(model.apply(params, x)[0]))(model.parameters)
    assert_same(tuple(grads.values()), torch.autograd.grad(module(x)[0].sum(), module.parameters()))


@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layers_take_any_number_of_steps(backend, name):
    module = RECURRENT[name]()
    model = ts.from_torch(module, torch.randn(6, 7, 3), dynamic_shapes=({0: Dim("a"), 1: Dim("b")},))
    for x in (torch.randn(3, 4, 3), torch.randn(1, 2, 3)):
        assert_same(model(x), module(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_weights_of_other_dtypes(backend, dtype):
    module, x = nn.Sequential(nn.Linear(256, 256), nn.LayerNorm(256)).to(dtype), torch.randn(2, 256, dtype=dtype)
    model = ts.from_torch(module, x)
    (got,) = model.run({"input": x}).values()
    assert got.dtype == (np.float32 if dtype is torch.bfloat16 else x.numpy().dtype)
    assert_close(
        got.astype("f"), module.float()(x.float()).detach().numpy(), *[1e-2 if got.itemsize == 2 else 1e-4] * 2
    )


def test_wide_integers_are_exact_on_the_host_or_refused(backend):
    x = torch.tensor([2**40, 3])
    assert ts.from_torch(Calling(lambda x: x * 3 + 1), x).run({"x": x})["output"].tolist() == [3 * 2**40 + 1, 10]
    with pytest.raises(ts.RangeError):
        ts.from_torch(Calling(lambda x: x.sort()[0]), x).run({"x": x})


def test_missing_ops_are_listed_registered_or_run_in_pytorch(backend, monkeypatch):
    module, x = Calling(lambda x: torch.special.airy_ai(torch.special.bessel_y0(x)) + 1), torch.rand(4)
    with pytest.raises(ts.UnsupportedModelError, match=r"aten\.special_airy_ai, aten\.special_bessel_y0\. "):
        ts.from_torch(module, x)
    monkeypatch.setitem(ts.importers.registry._registered, "torch", {})
    ts.register_op("torch", "aten.special_bessel_y0")(lambda x: x * 2)
    with ts.profile() as profile:
        assert_same(ts.from_torch(module, x, fallback=True)(x), torch.special.airy_ai(x * 2) + 1)
    assert "1 aten.special_airy_ai.default call" in str(profile)


def test_every_core_op_is_lowered_or_decomposed():
    from twinshade.importers.pytorch.decompositions import decompositions, is_composite
    from twinshade.importers.pytorch.lowering import find_lowering

    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("aten::"))
    ops = (getattr(getattr(torch.ops.aten, name), overload or "default") for name, _, overload in names)
    core = [op for op in ops if torch.Tag.core in op.tags and not op._schema.is_mutable]  # tracing removes mutation
    table = decompositions(for_export=False)
    assert len(core) > 180
    assert not [op for op in core if not (find_lowering(str(op)) or op in table or is_composite(op))]


def test_the_manual(backend):
    torch.compiler.reset()
    run_page("pytorch.md")
