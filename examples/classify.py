"""Classify a photograph with microsoft/resnet-50 on both GPU backends, and show that they agree."""

import argparse
import json
import math
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from resnet import resnet
from rich.console import Console
from rich.table import Table
from safetensors.numpy import load_file

import twinshade as ts

MODEL = "microsoft/resnet-50"
CAT, CAT_TILT = Path(__file__).with_name("cat.jpg"), 8.0
SIDE = 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])

console = Console(markup=False, highlight=False, soft_wrap=True)


def read_picture(path: Path) -> np.ndarray:
    """A large picture is shrunk, since bilinear sampling would alias."""
    return ts.read_picture(path, within=3 * SIDE, stretch=True)


def prepare(picture: ts.Array, degrees: float) -> ts.Array:
    """Turn the picture anticlockwise, fit it inside a square, and pad the rest with the mean colour."""
    height, width, _ = picture.shape
    scale = max(height, width) / SIDE
    rows, columns = (max(round(n / scale), 1) for n in (height, width))
    cos, sin = scale * math.cos(math.radians(degrees)), scale * math.sin(math.radians(degrees))
    x, y = (columns - 1) / 2, (rows - 1) / 2
    warp = [cos, -sin, (width - 1) / 2 - cos * x + sin * y, sin, cos, (height - 1) / 2 - sin * x - cos * y, 0, 0]
    pixels = picture[None].astype(ts.float32)
    fitted = ts.image.transform(pixels, warp, "bilinear", "reflect", output_shape=(rows, columns))
    margins = [((SIDE - n) // 2, (SIDE - n + 1) // 2) for n in (rows, columns)]
    return ts.pad((fitted / 255 - MEAN) / DEVIATION, [(0, 0), *margins, (0, 0)])


def download() -> tuple[Callable[[ts.Array], ts.Array], dict[str, str]] | None:
    """The network and its labels. The hub's client shows a progress bar, and keeps the files."""
    try:
        config, weights = (hf_hub_download(MODEL, name) for name in ("config.json", "model.safetensors"))
    except Exception as error:  # the client passes on whatever its HTTP library raises
        reason = str(error).partition("\n")[0]
        console.print(f"No network: could not download {MODEL} ({reason})", style="yellow")
        console.print("Running the image steps alone.", style="yellow")
        return None
    settings = json.loads(Path(config).read_text(encoding="utf-8"))
    return resnet(load_file(weights), settings["depths"]), settings["id2label"]


def time_backends(pipeline: Callable[..., object], picture: np.ndarray) -> Table:
    table = Table("backend", "device", "first run", "later runs")
    for backend in ("webgpu", "webgl"):
        try:
            with ts.use_backend(backend):
                device, seconds = ts.current_device(), []
                console.print(f"Running on {device}{'' if device.hardware else ', which may take a minute'}")
                with console.status("compiling and running"):
                    for _ in range(6 if device.hardware else 2):
                        start = time.perf_counter()
                        np.asarray(pipeline(picture)[0])
                        seconds.append(time.perf_counter() - start)
                table.add_row(backend, device.name, f"{seconds[0]:.2f} s", f"{min(seconds) * 1e3:.1f} ms")
        except ts.BackendError:
            table.add_row(backend, "did not run; the report below says why")
    return table


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=CAT, help="your own picture")
    parser.add_argument("--angle", type=float, help="degrees anticlockwise that straighten it")
    arguments = parser.parse_args()
    try:
        picture = read_picture(arguments.picture)
    except ts.InputError as error:
        console.print(str(error), style="red")
        return 2
    degrees = arguments.angle if arguments.angle is not None else CAT_TILT if arguments.picture == CAT else 0.0
    model = download()

    @ts.jit
    def pipeline(picture: ts.Array) -> tuple[ts.Array, ...]:
        images = prepare(picture, degrees)
        if model is None:
            return (images,)
        logits = model[0](images)[0]
        return logits, ts.nn.softmax(logits), ts.argmax(logits)

    timings = time_backends(pipeline, picture)
    report = ts.parity(pipeline, picture)
    for backend in ("webgpu", "webgl"):
        if model is not None and not report.results[backend].error:
            _, chances, best = report.results[backend].outputs
            console.print(f"\n{arguments.picture.name} on {backend}: {model[1][str(best)]}", style="bold")
            for label in np.argsort(-chances)[:5]:
                console.print(f"  {chances[label]:6.1%}  {model[1][str(label)]}")
    console.print(timings, str(report))
    return 0 if report.ok else 1


if __name__ == "__main__":
    sys.exit(main())
