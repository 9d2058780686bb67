"""Whole architectures against PyTorch: small random ones, and published weights."""

import numpy as np
import pytest
from novelty import watching
from support import BACKENDS, assert_close, sample, skip_if_unreachable

import twinshade as ts
from twinshade.core.tree_paths import named_leaves

torch = pytest.importorskip("torch")

LAYERS = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
TEXT = {**LAYERS, "vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
DECODER = {**TEXT, "num_key_value_heads": 2}
PATCHES = {**LAYERS, "image_size": 32, "patch_size": 8}
BOTH = {"d_model": 32, "vocab_size": 99, "pad_token_id": 0} | {
    f"{side}_{size}": n
    for side in ("encoder", "decoder")
    for size, n in (("layers", 1), ("attention_heads", 4), ("ffn_dim", 48))
}
BLOCKS = {"block_out_channels": (8, 16), "norm_num_groups": 4, "layers_per_block": 1}


def ids(length=7):
    return torch.randint(3, 99, (2, length))


def text():
    return {"input_ids": ids(), "attention_mask": (torch.arange(7) < torch.tensor([[7], [4]])).long()}


def translation():
    return text() | {"decoder_input_ids": ids(5)}


def pixels(side=32, name="pixel_values"):
    return lambda: {name: torch.randn(1, 3, side, side)}


def latents(**more):
    return lambda: (
        {"sample": torch.randn(1, 4, 8, 8), "timestep": torch.tensor([17])}
        | {k: torch.randn(v) for k, v in more.items()}
    )


def hugging(name, **sizes):
    def make():
        kind = getattr(pytest.importorskip("transformers"), name)
        return kind(kind.config_class(**sizes))

    return make


def diffusing(name, **sizes):
    return lambda: getattr(pytest.importorskip("diffusers"), name)(**sizes)


def needing_torchvision(package):
    reason = (
        f"needs {package}, which the extra leaves out: PyPI's torchvision does not import beside a CPU-only PyTorch"
    )
    return pytest.importorskip(package, reason=reason)


def timm(name, **options):
    return lambda: needing_torchvision("timm").create_model(name, **options)


def vision(name, **options):
    return lambda: needing_torchvision("torchvision").models.get_model(name, **options)


def published(name, repository):
    return lambda: getattr(pytest.importorskip("transformers"), name).from_pretrained(repository)


def detr():
    needing_torchvision("timm")  # for its backbone
    return published("DetrForObjectDetection", "facebook/detr-resnet-50")()


RANDOM = {
    "llama": (hugging("LlamaForCausalLM", **DECODER), text),
    "qwen3": (hugging("Qwen3ForCausalLM", head_dim=8, **DECODER), text),
    "gemma2": (hugging("Gemma2ForCausalLM", head_dim=8, sliding_window=4, **DECODER), text),
    "mixtral": (hugging("MixtralForCausalLM", num_local_experts=4, **DECODER), text),
    "gpt-neox": (hugging("GPTNeoXForCausalLM", **TEXT), text),
    "bloom": (hugging("BloomForCausalLM", **TEXT), text),
    "mamba": (hugging("MambaForCausalLM", state_size=4, **TEXT), text),
    "roberta": (hugging("RobertaForMaskedLM", **TEXT), text),
    "deberta": (hugging("DebertaV2Model", relative_attention=True, position_buckets=8, **TEXT), text),
    "modernbert": (hugging("ModernBertModel", cls_token_id=1, sep_token_id=2, **TEXT), text),
    "bart": (hugging("BartForConditionalGeneration", **BOTH), translation),
    "whisper": (
        hugging("WhisperModel", max_source_positions=10, num_mel_bins=8, **BOTH),
        lambda: {"input_features": torch.randn(2, 8, 20), "decoder_input_ids": ids()},
    ),
    "wav2vec2": (
        hugging("Wav2Vec2ForCTC", conv_dim=[8] * 7, num_conv_pos_embeddings=16, **TEXT),
        lambda: {"input_values": torch.randn(1, 2000)},
    ),
    "clip": (hugging("CLIPModel", text_config=TEXT, vision_config=PATCHES), lambda: text() | pixels()()),
    "swin": (
        hugging("SwinModel", image_size=32, embed_dim=8, depths=[2, 2], num_heads=[2, 2], window_size=2),
        pixels(),
    ),
    "beit": (hugging("BeitModel", use_relative_position_bias=True, **PATCHES), pixels()),
    "convnext": (hugging("ConvNextV2Model", hidden_sizes=[8, 8, 16, 16], depths=[1] * 4), pixels()),
    "mobilenet": (hugging("MobileNetV2Model", depth_multiplier=0.25, initializer_range=0.3), pixels()),
    "segformer": (hugging("SegformerForSemanticSegmentation", depths=[1] * 4, decoder_hidden_size=8), pixels(64)),
    "unet": (
        diffusing(
            "UNet2DConditionModel",
            down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
            cross_attention_dim=8,
            attention_head_dim=2,
            **BLOCKS,
        ),
        latents(encoder_hidden_states=(1, 5, 8)),
    ),
    "autoencoder": (
        diffusing(
            "AutoencoderKL",
            down_block_types=["DownEncoderBlock2D"] * 2,
            up_block_types=["UpDecoderBlock2D"] * 2,
            **BLOCKS,
        ),
        pixels(16, "sample"),
    ),
    "dit": (
        diffusing("DiTTransformer2DModel", num_attention_heads=2, attention_head_dim=8, num_layers=1, sample_size=8),
        lambda: {
            "hidden_states": torch.randn(1, 4, 8, 8),
            "timestep": torch.tensor([9]),
            "class_labels": torch.tensor([3]),
        },
    ),
    **{
        name: (timm(name), pixels(160, "x"))
        for name in ("test_efficientnet", "test_nfnet", "test_byobnet", "test_vit3")
    },
    **{name: (vision(name), pixels(64, "x")) for name in ("squeezenet1_1", "shufflenet_v2_x0_5", "mobilenet_v3_small")},
    "lraspp": (vision("lraspp_mobilenet_v3_large", weights_backbone=None), pixels(64, "input")),
}
PUBLISHED = {
    "vit": (published("ViTForImageClassification", "google/vit-base-patch16-224"), pixels(224)),
    "dinov2": (published("AutoModel", "facebook/dinov2-small"), pixels(112)),
    "detr": (detr, pixels(128)),
    "bert": (published("BertModel", "google-bert/bert-base-uncased"), text),
    "t5": (published("T5ForConditionalGeneration", "google-t5/t5-small"), translation),
    "gpt2": (published("GPT2LMHeadModel", "openai-community/gpt2"), text),
    "resnet": (timm("resnet18.a1_in1k", pretrained=True), pixels(224, "x")),
}


def tensors_of(result):
    leaves = named_leaves({"output": result} if torch.is_tensor(result) else dict(result))
    return {name: x for name, x in leaves if torch.is_tensor(x)}


def assert_same(got, want, tolerance):
    assert want and got.keys() == want.keys()
    for name, x in want.items():
        x, y = x.detach().numpy(), np.asarray(got[name].detach() if torch.is_tensor(got[name]) else got[name])
        scale = abs(x).max() or 1  # random networks' results may be tiny
        assert y.dtype == x.dtype
        assert_close(y / scale, x / scale, tolerance, tolerance)


def built(make):
    torch.manual_seed(0)
    torch.compiler.reset()
    with skip_if_unreachable():
        return make().eval()


@torch.no_grad()
def check_imported(make, example, backends, tolerance):
    module = built(make)
    model, feed = ts.from_torch(module, example()), example()
    wanted = {"output." * (name in feed) + name: x for name, x in tensors_of(module(**feed)).items()}
    for backend in backends:
        with ts.use_backend(backend):
            assert_same(model.run(feed, wanted), wanted, tolerance)


def check_compiled(make, example, backends):
    """The results, and all the gradients of the first as one vector."""
    module, feed = built(make), example()

    def results_of(call):
        results = tensors_of(call(**feed))
        first = next(x for x in results.values() if x.requires_grad)
        weights = torch.arange(first.numel()).cos().view(first.shape)
        trained = [p for p in module.parameters() if p.requires_grad]
        gradients = torch.autograd.grad(first, trained, weights, materialize_grads=True)
        return results | {"gradients": torch.cat([g.flatten() for g in gradients])}

    wanted, fast = results_of(module), torch.compile(module, backend="twinshade")
    for backend in backends:
        with ts.use_backend(backend), ts.profile() as profile:
            assert_same(results_of(fast), wanted, 5e-4)
        assert profile.launches


@pytest.mark.parametrize("name", sample(RANDOM))
def test_random_architectures(name):
    check_imported(*RANDOM[name], BACKENDS, 1e-4)


@pytest.mark.parametrize("name", sample(["llama", "roberta", "bart", "convnext", "wav2vec2", "autoencoder"]))
def test_compiled_with_gradients(name, gpu):
    check_compiled(*RANDOM[name], [gpu])


@pytest.mark.parametrize("name", sample(PUBLISHED, least=0))
def test_published_weights(name, gpu):
    check_imported(*PUBLISHED[name], [gpu], 5e-4)


@torch.no_grad()
@pytest.mark.parametrize("name", sample(["llama", "roberta", "gpt-neox"]))
def test_any_number_of_tokens(name, gpu):
    module, axes = built(RANDOM[name][0]), {0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO}
    model = ts.from_torch(module, text(), dynamic_shapes=dict.fromkeys(text(), axes))
    for shape in ((1, 1), (3, 10), (4, 13)):
        feed = {"input_ids": torch.randint(3, 99, shape), "attention_mask": torch.ones(shape, dtype=torch.long)}
        with watching() as new:
            assert_same(model.run(feed, "logits"), {"logits": module(**feed).logits}, 1e-4)
    assert not new.plans
