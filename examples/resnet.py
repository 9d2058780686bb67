"""ResNet from the weights of a Hugging Face checkpoint such as microsoft/resnet-50."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

import twinshade as ts


def resnet(stored: Mapping[str, np.ndarray], depths: Sequence[int] = (3, 4, 6, 3)) -> Callable[[ts.Array], ts.Array]:
    """The network as a function from normalised NHWC images to logits."""
    weights = {name: ts.asarray(array) for name, array in stored.items() if array.dtype.kind == "f"}

    def layer(x: ts.Array, name: str, stride: int = 1) -> ts.Array:
        kernel = ts.permute_dims(weights[f"{name}.convolution.weight"], (2, 3, 1, 0))
        x = ts.nn.conv2d(x, kernel, strides=stride, padding=kernel.shape[0] // 2)
        parts = ("running_mean", "running_var", "weight", "bias")
        return ts.nn.batch_norm(x, *(weights[f"{name}.normalization.{part}"] for part in parts))

    def bottleneck(x: ts.Array, name: str, stride: int) -> ts.Array:
        y = ts.nn.relu(layer(x, f"{name}.layer.0"))
        y = ts.nn.relu(layer(y, f"{name}.layer.1", stride))
        if f"{name}.shortcut.convolution.weight" in weights:
            x = layer(x, f"{name}.shortcut", stride)
        return ts.nn.relu(layer(y, f"{name}.layer.2") + x)

    def network(images: ts.Array) -> ts.Array:
        x = ts.nn.relu(layer(images, "resnet.embedder.embedder", 2))
        x = ts.nn.max_pool(x, 3, strides=2, padding=1)
        for stage, depth in enumerate(depths):
            for block in range(depth):
                x = bottleneck(x, f"resnet.encoder.stages.{stage}.layers.{block}", 2 if stage and not block else 1)
        return ts.mean(x, axis=(1, 2)) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]

    return network
