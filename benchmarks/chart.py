"""The suite `architectures` as a bar chart: `python -m benchmarks.chart ROWS.json CHART.svg`."""

import json
import sys
from pathlib import Path

from .measuring import Row, need
from .models import BEST_PEER, BROKEN, EAGER_PEER

PEERS = {BEST_PEER: "ONNX Runtime WebGPU", EAGER_PEER: "eager PyTorch CUDA"}


def draw(rows: list[Row], path: Path) -> None:
    pyplot = need("matplotlib.pyplot", "matplotlib")
    ratios = {(row.work, row.peer): row.ratio for row in rows if row.peer in PEERS and "batch" in row.work}
    works = [work for (work, peer), ratio in ratios.items() if peer == BEST_PEER and ratio <= BROKEN]
    works.sort(key=lambda work: "held out" not in work)
    colors = ["#2a6fdb" if "held out" in work else "#9db9e6" for work in works]
    names = [work.partition(",")[0] + " (held out)" * ("held out" in work) for work in works]
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.6), layout="constrained", sharex=True, sharey=True)
    for panel, (peer, title) in zip(panels, PEERS.items(), strict=True):
        panel.bar_label(panel.barh(names, [ratios[work, peer] for work in works], color=colors), fmt=" %.1f×")
        panel.axvline(1, color="#555555", linewidth=0.8)
        panel.set(title=f"Speed over {title}", xticks=[])
        panel.margins(x=0.18)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw([Row(**row) for row in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))], Path(sys.argv[2]))
