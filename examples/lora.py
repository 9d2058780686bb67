"""Fine-tune DistilGPT-2 on a text with LoRA, on the device, and let PyTorch continue a prompt with the result.

Needs `pip install "twinshade[models,torch]" transformers`.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import twinshade as ts

REPOSITORY = "distilbert/distilgpt2"
RANK, RATE, WARMUP = 8, 5e-3, 3
BATCH, LENGTH = 2, 24
TEXT = """The keeper of the lighthouse at Marrow Point is a heron named Odalys. She lights the lamp at dusk, counts the
ships until midnight, and writes their names in a green book."""

Adapters = dict[str, list[ts.Array]]  # for each adapted weight, the two thin factors of its change


def new_adapters(model: ts.Model) -> Adapters:
    """For the attention layers. One factor is zero, so training starts from the model as it is."""
    rng = np.random.default_rng(0)
    shapes = {name: w.shape for name, w in model.parameters.items() if ".attn." in name and w.ndim == 2}
    return {
        name: [ts.asarray(rng.normal(0, rows**-0.5, (rows, RANK))), ts.zeros((RANK, columns))]
        for name, (rows, columns) in shapes.items()
    }


def merged(model: ts.Model, adapters: Adapters) -> dict[str, ts.Array]:
    weights = model.parameters
    return {name: weights[name] + down @ up for name, (down, up) in adapters.items()}


def train(model: ts.Model, adapters: Adapters, batches: Sequence[np.ndarray]) -> Iterator[tuple[Adapters, float]]:
    """The adapters after each step, with the loss before it. Each row of a batch has one token more than the input."""
    optimizer = ts.optim.AdamW(ts.optim.warmup(ts.optim.cosine_decay(RATE, len(batches)), WARMUP))

    def loss(adapters: Adapters, tokens: ts.Array) -> ts.Array:
        logits = model.apply(merged(model, adapters), input_ids=tokens[:, :-1])["logits"]
        return ts.nn.cross_entropy(logits, tokens[:, 1:])

    @ts.jit
    def step(adapters: Adapters, state: dict, tokens: ts.Array) -> tuple[Adapters, dict, ts.Array]:
        value, grads = ts.value_and_grad(loss)(adapters, tokens)
        return *optimizer.update(adapters, ts.optim.clip_by_norm(grads, 1.0), state), value

    state = optimizer.init(adapters)
    for tokens in batches:
        adapters, state, value = step(adapters, state, tokens)
        yield adapters, float(value)


def batches_of(tokens: Sequence[int], count: int) -> np.ndarray:
    windows = np.lib.stride_tricks.sliding_window_view(tokens, LENGTH + 1)
    return np.random.default_rng(0).choice(windows, (count, BATCH))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="the text to learn")
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--prompt", default="The keeper of the lighthouse")
    parser.add_argument("--output", type=Path, help="a safetensors file for the adapters")
    arguments = parser.parse_args()
    try:
        text = arguments.file.read_text(encoding="utf-8-sig") if arguments.file else TEXT
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {arguments.file} as UTF-8 text: {error}")
    tokenizer = AutoTokenizer.from_pretrained(REPOSITORY)
    if len(tokens := tokenizer.encode(text, verbose=False)) <= LENGTH:
        parser.error(f"the text has {len(tokens)} tokens, and needs more than {LENGTH}")
    if arguments.steps < 1 or not arguments.prompt:
        parser.error("give at least one step, and a prompt that is not empty")
    if arguments.output and not arguments.output.parent.is_dir():
        parser.error(f"there is no folder {arguments.output.parent}")

    module, batches = AutoModelForCausalLM.from_pretrained(REPOSITORY), batches_of(tokens, arguments.steps)
    model = ts.from_torch(module, {"input_ids": batches[0, :, 1:], "use_cache": False})
    for number, (adapters, loss) in enumerate(train(model, new_adapters(model), batches), 1):  # noqa: B007
        print(f"step {number}: loss {loss:.3f}", flush=True)
    if arguments.output:
        ts.save_parameters(arguments.output, adapters)

    module.load_state_dict({name: torch.from_dlpack(w) for name, w in merged(model, adapters).items()}, strict=False)
    prompt = tokenizer(arguments.prompt, return_tensors="pt")
    print(tokenizer.decode(module.generate(**prompt, max_new_tokens=24, pad_token_id=tokenizer.eos_token_id)[0]))


if __name__ == "__main__":
    main()
