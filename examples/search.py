"""Semantic search: rank the lines of a text by how near their meaning is to a query's, with MiniLM.

Needs `pip install ".[examples]"`.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import twinshade as ts

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
BATCH = 16
LINES = [
    "Knead the dough, then leave it somewhere warm for an hour.",
    "The night train to Vienna leaves from platform nine.",
    "Restart the router if the light keeps blinking orange.",
    "Tomatoes want full sun and a deep watering twice a week.",
    "Your refund will reach your account within five working days.",
    "Stretch your calves after a long run to avoid cramp.",
]

tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_truncation(256)
tokenizer.enable_padding(pad_to_multiple_of=32)  # a plan is made for each length, so keep the lengths few
model = ts.load(f"hf://{REPOSITORY}/onnx/model.onnx")


@ts.jit
def pooled(ids: ts.Array, mask: ts.Array) -> ts.Array:
    """A unit vector for each text: the sum of its tokens' vectors, scaled. It shares one plan with the model."""
    total = ts.sum(model(ids, mask, ts.zeros_like(ids)) * mask[..., None], axis=1)
    return total / ts.sqrt(ts.sum(total * total, axis=1, keepdims=True))


def embed(texts: list[str]) -> ts.Array:
    batches = (tokenizer.encode_batch(texts[start : start + BATCH]) for start in range(0, len(texts), BATCH))
    return ts.concat([pooled(np.array([t.ids for t in b]), np.array([t.attention_mask for t in b])) for b in batches])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query", nargs="?", default="my internet is not working")
    parser.add_argument("file", nargs="?", type=Path, help="a text to search, line by line")
    arguments = parser.parse_args()
    try:
        lines = arguments.file.read_text(encoding="utf-8-sig").splitlines() if arguments.file else LINES
    except (OSError, UnicodeError) as error:
        parser.error(f"cannot read {arguments.file} as UTF-8 text: {error}")
    if not (lines := [line for line in lines if line.strip()]):
        parser.error(f"{arguments.file} has no text")
    vectors = embed([arguments.query, *lines])
    scores, places = ts.top_k(vectors[1:] @ vectors[0], min(3, len(lines)))
    for score, place in zip(scores.tolist(), places.tolist(), strict=True):
        print(f"{score:5.2f}  {lines[place]}")


if __name__ == "__main__":
    main()
