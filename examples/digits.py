"""Train a small convolutional network on scikit-learn's 8×8 digits, and plot its loss."""

import argparse
import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from rich.progress import track
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import twinshade as ts

BATCH, PEAK_RATE = 64, 0.02
LAYERS = {"first": (3, 3, 1, 16), "second": (3, 3, 16, 32), "last": (4 * 4 * 32, 10)}

Params = dict[str, dict[str, Any]]


def initial_params(rng: np.random.Generator) -> Params:
    return {
        name: {"weights": rng.normal(0, math.prod(shape[:-1]) ** -0.5, shape), "bias": np.zeros(shape[-1])}
        for name, shape in LAYERS.items()
    }


def network(params: Params, images: ts.Array) -> ts.Array:
    x = ts.nn.relu(ts.nn.conv2d(images, **params["first"], padding="same"))
    x = ts.nn.max_pool(x, 2)
    x = ts.nn.relu(ts.nn.conv2d(x, **params["second"], padding="same"))
    return x.reshape(len(x), -1) @ params["last"]["weights"] + params["last"]["bias"]


def loss(params: Params, images: ts.Array, labels: ts.Array) -> ts.Array:
    return ts.nn.cross_entropy(network(params, images), labels, label_smoothing=0.05)


def train(images: np.ndarray, labels: np.ndarray, epochs: int) -> tuple[Params, np.ndarray]:
    """The trained parameters, and the loss at each step."""
    rng, batches = np.random.default_rng(0), len(images) // BATCH
    optimizer = ts.optim.AdamW(lambda step: PEAK_RATE * (1 - step / (epochs * batches)))

    @ts.jit
    def step(params: Params, state: Any, images: ts.Array, labels: ts.Array) -> tuple[Params, Any, ts.Array]:
        value, grads = ts.value_and_grad(loss)(params, images, labels)
        return *optimizer.update(params, grads, state), value

    params, losses = initial_params(rng), []
    state = optimizer.init(params)
    for _ in track(range(epochs), "Training"):
        values = []
        for batch in rng.permutation(len(images))[: batches * BATCH].reshape(batches, BATCH):
            params, state, value = step(params, state, images[batch], labels[batch])
            values.append(value)
        losses += map(float, values)  # reading waits for the device, so do it once an epoch
    return params, np.array(losses)


def plot(losses: np.ndarray, title: str, path: Path) -> None:
    figure = Figure(figsize=(6, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(losses)
    axes.set(title=title, xlabel="step", ylabel="training loss", ylim=(0, None))
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--output", type=Path, default=Path("build/digits"), help="folder for the plot and weights")
    options = parser.parse_args()
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    options.output.mkdir(parents=True, exist_ok=True)

    digits = load_digits()
    images, held_images, labels, held_labels = train_test_split(
        digits.images[..., None] / 16, digits.target, test_size=0.25, random_state=0, stratify=digits.target
    )
    print(f"{len(images)} training images on {ts.current_device()}")
    params, losses = train(images, labels, options.epochs)
    accuracy = float(ts.mean(ts.argmax(network(params, held_images), axis=1) == held_labels))
    summary = f"Accuracy on {len(held_images)} held-out images: {accuracy:.1%}"
    plot(losses, summary, options.output / "loss.png")
    ts.save_parameters(options.output / "digits.safetensors", params)
    print(f"{summary}\nWrote loss.png and digits.safetensors to {options.output}")


if __name__ == "__main__":
    main()
