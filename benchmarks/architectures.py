"""Twelve architectures at their published sizes, with random weights. Each takes one array and gives one.

Those that are held out are for reporting only: nothing is profiled or tuned on them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .measuring import need

VOCABULARY = 30000


class Architecture(NamedTuple):
    title: str
    build: Callable[[], Any]
    shape: tuple[int, ...]  # of its input, which is tokens if it has two axes
    is_transformer: bool
    is_held_out: bool = False

    def example(self) -> np.ndarray:
        rng, shape = np.random.default_rng(0), self.shape
        return rng.integers(0, VOCABULARY, shape) if len(shape) == 2 else rng.standard_normal(shape, np.float32)


def from_transformers(name: str, *, part: str | None = None, is_decoder: bool = False, **sizes: Any) -> Any:
    """The class of that name, or its attribute `part`, with its default configuration but for `sizes`."""
    torch, model_class = need("torch"), getattr(need("transformers"), name)

    class OneOutput(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            model = model_class(model_class.config_class(**sizes, attn_implementation="eager"))
            self.model = getattr(model, part) if part else model

        def forward(self, x: Any) -> Any:
            if is_decoder:  # without a mask it looks for packed sequences, by an op that PyTorch cannot export
                return self.model(x, attention_mask=torch.ones_like(x), use_cache=False)[0]
            return self.model(x)[0]

    return OneOutput()


def _diffusion_unet(widths: tuple[int, ...] = (128, 256, 512, 512)) -> Any:
    """Residual blocks with group norms, and attention at the two coarsest levels, at one fixed time step."""
    torch = need("torch")
    nn = torch.nn

    def convolution(before: int, after: int) -> Any:
        return nn.Sequential(nn.GroupNorm(32, before), nn.SiLU(), nn.Conv2d(before, after, 3, padding=1))

    class Block(nn.Module):
        def __init__(self, before: int, after: int, attends: bool) -> None:
            super().__init__()
            self.first, self.second = convolution(before, after), convolution(after, after)
            self.time = nn.Parameter(torch.randn(after, 1, 1))
            self.skip = nn.Conv2d(before, after, 1) if before != after else nn.Identity()
            self.attends = attends
            if attends:
                self.norm = nn.GroupNorm(32, after)
                self.project, self.mix = nn.Linear(after, 3 * after), nn.Linear(after, after)

        def forward(self, x: Any) -> Any:
            x = self.skip(x) + self.second(self.first(x) + self.time)
            if not self.attends:
                return x
            tokens = self.project(self.norm(x).flatten(2).transpose(1, 2))
            heads = tokens.reshape(*tokens.shape[:2], 3, 8, -1).permute(2, 0, 3, 1, 4)
            attended = nn.functional.scaled_dot_product_attention(*heads.unbind()).transpose(1, 2).flatten(2)
            return x + self.mix(attended).transpose(1, 2).reshape(x.shape)

    class Level(nn.Module):
        def __init__(self, before: int, widths: tuple[int, ...]) -> None:
            super().__init__()
            width, attends = widths[0], len(widths) <= 2
            self.down = nn.Sequential(Block(before, width, attends), Block(width, width, attends))
            self.up = nn.Sequential(Block(2 * width, width, attends), Block(width, width, attends))
            if len(widths) == 1:
                self.inner = Block(width, width, attends)
            else:
                halve, restore = nn.Conv2d(width, width, 3, 2, 1), nn.Conv2d(widths[1], width, 3, padding=1)
                self.inner = nn.Sequential(halve, Level(width, widths[1:]), nn.Upsample(scale_factor=2), restore)

        def forward(self, x: Any) -> Any:
            x = self.down(x)
            return self.up(torch.cat([x, self.inner(x)], 1))

    return nn.Sequential(nn.Conv2d(4, widths[0], 3, padding=1), Level(widths[0], widths), convolution(widths[0], 4))


def _lstm_tagger(width: int = 512) -> Any:
    nn = need("torch").nn

    class Tagger(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.embed, self.tag = nn.Embedding(VOCABULARY, width), nn.Linear(2 * width, 64)
            self.lstm = nn.LSTM(width, width, 2, batch_first=True, bidirectional=True)

        def forward(self, tokens: Any) -> Any:
            return self.tag(self.lstm(self.embed(tokens))[0])

    return Tagger()


_PICTURES = (8, 3, 224, 224)
_SMOLLM = {
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_hidden_layers": 30,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
}
_WHISPER_BASE = {"d_model": 512, "encoder_layers": 6, "encoder_attention_heads": 8, "encoder_ffn_dim": 2048}
_NO_DECODER = {"decoder_layers": 0, "decoder_attention_heads": 8}
_T5_BASE = {"d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12}
_EFFICIENTNET_B0 = {"width_coefficient": 1.0, "depth_coefficient": 1.0, "hidden_dim": 1280, "image_size": 224}


def _named(name: str, **options: Any) -> Callable[[], Any]:
    return partial(from_transformers, name, **options)


ARCHITECTURES = {
    "vit": Architecture("ViT-B/16", _named("ViTModel"), _PICTURES, True),
    "bert": Architecture("BERT-base", _named("BertModel"), (8, 512), True),
    "gpt2": Architecture("GPT-2", _named("GPT2Model", is_decoder=True), (8, 1024), True),
    "whisper": Architecture(
        "Whisper-base encoder",
        _named("WhisperModel", part="encoder", **_WHISPER_BASE, **_NO_DECODER),
        (1, 80, 3000),
        True,
    ),
    "swin": Architecture("Swin-T", _named("SwinModel"), _PICTURES, True),
    "convnext": Architecture("ConvNeXt-T", _named("ConvNextModel"), _PICTURES, False),
    "unet": Architecture("diffusion UNet", _diffusion_unet, (1, 4, 128, 128), False),
    "lstm": Architecture("LSTM tagger", _lstm_tagger, (8, 256), False),
    "t5": Architecture("T5-base encoder", _named("T5EncoderModel", **_T5_BASE), (8, 512), True, is_held_out=True),
    "llama": Architecture(
        "Llama of 135M", _named("LlamaModel", is_decoder=True, **_SMOLLM), (8, 1024), True, is_held_out=True
    ),
    "segformer": Architecture(
        "SegFormer-B0", _named("SegformerForSemanticSegmentation"), (1, 3, 512, 512), True, is_held_out=True
    ),
    "efficientnet": Architecture(
        "EfficientNet-B0", _named("EfficientNetModel", **_EFFICIENTNET_B0), _PICTURES, False, is_held_out=True
    ),
}
