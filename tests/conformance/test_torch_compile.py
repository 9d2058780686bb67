"""`torch.compile` with our backend, against the same module run by PyTorch."""

import copy
import gc

import pytest
from novelty import watching

import twinshade as ts

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


@pytest.fixture(autouse=True)
def fresh():
    torch.compiler.reset()
    torch.manual_seed(0)


def compiled(fn, **options):
    return torch.compile(fn, backend="twinshade", fullgraph=True, **options)


def assert_same(got, want):
    torch.testing.assert_close(got, want, rtol=1e-4, atol=1e-4)


def uploaded(run):
    with ts.profile() as p:
        run()
    return sum(transfer.nbytes for transfer in p.transfers if transfer.kind == "upload")


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2))
        self.block, self.head = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True), nn.Linear(8, 5)

    def forward(self, x):
        return self.head(self.block(self.features(x).flatten(2).mT).mean(1))


def test_training_follows_pytorch_and_writes_statistics_back(backend):
    theirs = Net()
    ours = copy.deepcopy(theirs)
    x, labels = torch.randn(4, 3, 12, 12), torch.tensor([0, 3, 1, 4])
    losses = []
    for module, call in ((theirs, theirs), (ours, compiled(ours))):
        optimizer = torch.optim.SGD(module.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            losses.append(F.cross_entropy(call(x), labels))
            losses[-1].backward()
            optimizer.step()
    assert_same(losses[3:], losses[:3])
    assert_same(ours.state_dict(), theirs.state_dict())


def test_saved_activations_stay_on_the_device(gpu):
    module = nn.Sequential(nn.Linear(4, 512), nn.Tanh(), nn.Linear(512, 2))
    fast, x = compiled(module), torch.randn(64, 4)
    fast(x).sum().backward()
    with ts.profile() as p:
        first, second = fast(x).sum(), fast(2 * x).square().sum()
    assert sum(t.nbytes for t in p.transfers) <= 4 * x.nbytes  # one activation is 128 times the input
    wanted = torch.autograd.grad(module(x).sum() + module(2 * x).square().sum(), module.parameters())
    assert_same(torch.autograd.grad(first + second, module.parameters()), wanted)


BAGS = torch.tensor([[1, 0, 1], [2, 4, 3], [2, 2, 2]])
BACKWARD = {
    "attention": lambda x: F.scaled_dot_product_attention(x, x.flip(2), x * 2, is_causal=True),
    "transposed convolution": lambda x: F.conv_transpose2d(x, x[:, :1].repeat(2, 1, 1, 1)[..., :3, :3], stride=2),
    "pools": lambda x: F.adaptive_avg_pool2d(F.avg_pool2d(x, 2, 1, 1), 3) + F.adaptive_max_pool2d(x, 3),
    "resizing": lambda x: F.interpolate(x, (7, 9), mode="bilinear") + F.interpolate(x, (7, 9)),
    "sampling": lambda x: F.grid_sample(x, x[..., :2].tanh(), align_corners=False),
    "norms": lambda x: F.group_norm(x, 2) * F.layer_norm(x, (6,)) + F.rms_norm(x, (6,)) + F.instance_norm(x),
    "tables": lambda x: F.embedding(torch.tensor([[1, 0, 1, 3]]), x[0, 0], padding_idx=0).cumsum(1).sort(-1)[0],
    "pads": lambda x: F.pad(F.pad(x, (1, 2, 2, 1), "reflect"), (2, 1, 0, 1), "replicate").unfold(2, 3, 2).sin(),
    "parts": lambda x: F.softshrink(x).masked_scatter(x > 0, x * 2).diagonal(1, 2, 3) + F.hardshrink(x[..., 0]),
    "bags": lambda x: sum(F.embedding_bag(BAGS, x[0, 0], mode=m, padding_idx=2) for m in ("sum", "mean", "max")),
    "inverse": lambda x: torch.linalg.inv(x[..., :5] + 9 * torch.eye(5)),
    "weight norm": lambda x: torch._weight_norm(x, x[:, :1, :1, :1].exp()),
    "recomputation": lambda x: torch.utils.checkpoint.checkpoint(lambda x: x.sin().square(), x, use_reentrant=False),
    "transforms": lambda x: torch.fft.rfft(x).abs() + F.gelu(x[..., :4]).softmax(1),
}


@pytest.mark.parametrize("name", BACKWARD)
def test_backward_ops(backend, name):
    x = torch.randn(2, 4, 5, 6, requires_grad=True)
    want, got = BACKWARD[name](x), compiled(BACKWARD[name])(x)
    g = torch.randn_like(want)
    assert_same((got, torch.autograd.grad(got, x, g)), (want, torch.autograd.grad(want, x, g)))


@pytest.mark.parametrize("bias", [False, True])
def test_an_lstm_where_dynamo_is_allowed_to_trace_it(backend, bias):
    module, x = nn.LSTM(3, 4, 2, bias, batch_first=True, bidirectional=True), torch.randn(2, 5, 3)

    def fn(x):
        y, (_, c) = module(x)
        return y * c[0, :, None, :1]

    with torch._dynamo.config.patch(allow_rnn=True):
        got, want = compiled(fn)(x), fn(x)
    assert_same(*((y, torch.autograd.grad(y.sum(), module.parameters())) for y in (got, want)))


@torch.no_grad()
def test_precision(gpu):
    module, x = nn.Sequential(nn.Linear(64, 64), nn.Linear(64, 64)), torch.randn(32, 64)
    for precision, least, most in (("float32", 0, 1e-5), ("float16", 1e-5, 1e-2), ("float16-compute", 1e-5, 1e-2)):
        assert least <= (compiled(module, options={"precision": precision})(x) - module(x)).abs().max() < most


def test_numbers_that_change(backend):
    fast, x = compiled(lambda x, factor, n: (x * factor + n)[:n]), torch.randn(5)
    for factor, n in ((1.5, 2), (2.5, 3), (-1.0, 4)):
        assert_same(fast(x, factor, n), (x * factor + n)[:n])


def test_a_compiled_optimiser(backend):
    x, theirs = torch.randn(2, 3), nn.Linear(3, 3)
    ours = copy.deepcopy(theirs)
    for module, wrap in ((theirs, lambda fn: fn), (ours, torch.compile(backend="twinshade"))):
        optimizer = torch.optim.Adam(module.parameters(), 0.1)
        step = wrap(optimizer.step)
        for _ in range(3):
            optimizer.zero_grad()
            module(x).square().sum().backward()
            step()
    assert_same(ours.state_dict(), theirs.state_dict())


def test_an_optimiser_that_writes_through_data(backend):
    class Plain(torch.optim.Optimizer):
        def step(self):
            for p in self.param_groups[0]["params"]:
                p.data.sub_(p.grad, alpha=0.1)

    module, x = nn.Sequential(nn.Linear(3, 3)), torch.randn(2, 3)
    fast = compiled(module)
    fast(x).sum().backward()
    Plain(module.parameters(), {}).step()
    assert_same(fast(x), module(x))


def test_checkpoints_around_ops_that_may_be_random(backend):
    def checkpointed(fn):
        return compiled(lambda x: torch.utils.checkpoint.checkpoint(fn, x, use_reentrant=False))

    x, ones = torch.randn(2, 4, 5, 6, requires_grad=True), torch.ones(50, requires_grad=True)
    attend = BACKWARD["attention"]
    assert_same(*(torch.autograd.grad(fn(x).square().sum(), x) for fn in (checkpointed(attend), attend)))
    y = checkpointed(lambda x: F.dropout(x) * torch.rand_like(x) * x)(ones)
    assert_same(torch.autograd.grad(y.sum(), ones)[0], 2 * y)


def test_gradients_of_a_mixture_of_experts(backend):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "intermediate_size": 12, "num_attention_heads": 2, "num_experts_per_tok": 2}
    config = transformers.OlmoeConfig(num_hidden_layers=1, num_experts=3, initializer_range=0.5, **sizes)
    module, x = transformers.OlmoeModel(config).layers[0].mlp, torch.randn(2, 3, 8)
    assert_same(*(torch.autograd.grad(fn(x).sin().sum(), module.parameters()) for fn in (compiled(module), module)))


@torch.no_grad()
def test_weights_are_uploaded_once_and_again_when_they_change(gpu):
    module, x = nn.Sequential(nn.Linear(16, 64), nn.BatchNorm1d(64)).eval(), torch.randn(4, 16)
    fast, weight = compiled(module), module[0].weight

    def fused_step():
        weight.grad = torch.ones_like(weight)
        torch.optim.Adam([weight], 0.1, fused=True).step()

    changes = [
        lambda: None,
        lambda: weight.mul_(2),
        lambda: (module.train()(x), module.eval()),
        lambda: setattr(weight, "data", torch.randn(64, 16)),
        lambda: module.load_state_dict({"0.bias": torch.randn(64)}, strict=False),
        lambda: (module[0].bias.data.add_(1), ts.refresh_torch(module)),
        fused_step,
    ]
    for change in changes:
        change()
        assert_same(fast(x), module(x))
        assert uploaded(lambda: fast(x)) == x.nbytes


@torch.no_grad()
def test_a_call_after_a_change_draws_once_and_never_checks_stale_weights(backend):
    class Gate(nn.Module):
        def __init__(self, checks):
            super().__init__()
            self.checks, self.least = checks, nn.Buffer(torch.tensor(1))

        def forward(self, x, n):
            if self.checks:
                torch._check((n - self.least).item() >= 0)
            return F.dropout(x) * self.least

    for checks in (False, True):
        module, x = Gate(checks), torch.ones(64)
        with torch._dynamo.config.patch(capture_scalar_outputs=True):
            fast = compiled(module)
            torch.manual_seed(1)
            first = fast(x, torch.tensor(1))
            module.least.fill_(-3)
            torch.manual_seed(1)
            assert_same(fast(x, torch.tensor(-2)), -3 * first)


@torch.no_grad()
def test_a_call_does_not_fail_on_a_mask_that_has_since_changed(backend):
    class Put(nn.Module):
        def __init__(self):
            super().__init__()
            self.mask = nn.Buffer(torch.zeros(8, dtype=torch.bool))

        def forward(self, x, values):
            return x.index_put((self.mask,), values)

    fast = compiled(module := Put(), dynamic=True)
    for count in (3, 5):
        module.mask[:count] = True
        x, values = torch.randn(8), torch.randn(count)
        assert_same(fast(x, values), module(x, values))


@torch.no_grad()
def test_modules_of_one_class_keep_their_own_weights(backend):
    x = torch.randn(2, 4)
    for _ in range(4):
        module = nn.Sequential(nn.Linear(4, 4))
        assert_same(compiled(module)(x), module(x))
        del module
        gc.collect()


def test_a_module_made_in_inference_mode(backend):
    with torch.inference_mode():
        module, x = nn.Sequential(nn.Linear(4, 4)), torch.randn(2, 4)
        fast = compiled(module)
        fast(x)
        module[0].weight.mul_(2)
        assert_same(fast(x), module(x))


@torch.no_grad()
def test_inputs_and_buffers_are_written_back(gpu):
    class Cache(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("keys", torch.zeros(32, 8))

        def forward(self, x, place):
            self.keys.index_copy_(0, place, x.mul_(2))
            return self.keys.sum(0)

    theirs, ours = Cache(), Cache()
    fast = compiled(ours)
    for place in torch.arange(4)[:, None]:
        x = torch.randn(1, 8)
        y = x.clone()
        assert_same((fast(x, place), x, ours.keys), (theirs(y, place), y, theirs.keys))
    assert uploaded(lambda: fast(x, place)) < ours.keys.nbytes
    ours.keys.zero_()
    assert_same(fast(x, place), x[0])


@torch.no_grad()
def test_a_new_length_makes_no_plan(gpu):
    module = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    fast = compiled(module, dynamic=True)
    fast(torch.randn(3, 9, 8))
    with watching() as new:
        for length in (11, 14):
            x = torch.randn(3, length, 8)
            assert_same(fast(x), module(x))
    assert not new.plans


@torch.no_grad()
@pytest.mark.parametrize("norm_first", [False, True])
def test_pytorchs_fused_layers(backend, norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 16, 0.1, "gelu", batch_first=True, norm_first=norm_first)
    module, x = nn.TransformerEncoder(layer, 1, enable_nested_tensor=False).eval(), torch.randn(2, 5, 8)
    padding, causal = torch.arange(5) >= torch.tensor([[5], [3]]), torch.ones(5, 5).triu(1).bool()

    def fn(x):
        return module(x, src_key_padding_mask=padding), module.layers[0].self_attn(x, x, x, attn_mask=causal)

    assert_same(compiled(fn)(x), fn(x))


@torch.no_grad()
def test_results_are_the_callers_to_change(backend):
    module = nn.Linear(4, 4)
    fn, x = lambda x: (module.weight * 2, torch.arange(3), x.clone()), torch.randn(4)
    fast = compiled(fn)
    for _ in range(3):
        results = fast(x)
        assert_same(results, fn(x))
        for result in results:
            result.zero_()
    assert x.all()


def test_gradients_with_dynamic_shapes(backend):
    module = nn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)
    fast = compiled(module, dynamic=True)
    for shape in ((3, 5, 8), (4, 7, 8)):
        x = torch.randn(shape)
        got, want = (torch.autograd.grad((call(x) * x).sum(), module.parameters()) for call in (fast, module))
        assert_same(got, want)


@pytest.mark.parametrize("dynamic", [False, True])
def test_outputs_have_pytorchs_dtypes_strides_and_aliases(backend, dynamic):
    def fn(x):
        return x.argmax(1), (x * 2).bfloat16(), x.double() + 1, x > 0, (x + 1).T, x.T[1:, ::2], x.shape[0] * 2

    x = torch.randn(5, 3)
    got, want = compiled(fn, dynamic=dynamic)(x), fn(x)
    assert_same(got, want)
    assert [y.stride() for y in got[:-1]] == [y.stride() for y in want[:-1]]
    assert got[5].data_ptr() == want[5].data_ptr()


def test_dropout_follows_pytorchs_seed_and_keeps_its_mask_for_the_gradient(backend):
    fast, x = compiled(lambda x: F.dropout(x, 0.25)), torch.ones(4000, requires_grad=True)
    first, second = fast(x), fast(x)
    assert not torch.equal(first, second) and abs((first == 0).float().mean() - 0.25) < 0.03
    assert_same(torch.autograd.grad(first.sum(), x)[0], first)
    torch.manual_seed(0)
    assert_same(fast(x), first)


def test_missing_ops_are_listed_and_run_in_pytorch_only_if_asked(backend):
    def fn(x):
        return torch.igamma(x + 1, x) + torch.special.airy_ai(x) * 2

    x = torch.rand(4)
    with pytest.raises(Exception, match=r"aten\.igamma, aten\.special_airy_ai\. .*fallback"):
        compiled(fn)(x)
    with ts.profile() as p:
        assert_same(compiled(fn, options={"fallback": True})(x), fn(x))
    assert "1 aten.igamma.default call" in str(p)
    with pytest.raises(Exception, match=r"sparse tensors.*register_op$"):  # where a fallback would not help
        compiled(nn.Sequential(nn.Embedding(3, 2, sparse=True)))(torch.tensor([1])).sum().backward()
    with pytest.raises(Exception, match="no option 'fast'"):
        compiled(fn, options={"fast": True})(x)


@pytest.mark.parametrize("cache", [None, "static"])
def test_generate_gives_the_same_tokens(backend, cache):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=99, num_hidden_layers=1, initializer_range=0.5, **sizes)
    model, prompt = transformers.LlamaForCausalLM(config).eval(), torch.tensor([[5, 17, 42, 8]])
    options = {"max_new_tokens": 8, "min_new_tokens": 8, "do_sample": False, "cache_implementation": cache}
    want = model.generate(prompt, **options)
    model.forward = compiled(model.forward)
    assert model.generate(prompt, **options).tolist() == want.tolist()
