"""The six workloads as a bar chart: `python -m benchmarks.chart ROWS.json CHART.svg`."""

import json
import sys
from pathlib import Path

from .measuring import Row, need

PEERS = {"ONNX Runtime WebGPU, captured": "#8a8f98", "PyTorch with CUDA graphs": "#e0a458"}


def draw(rows: list[Row], path: Path) -> None:
    pyplot = need("matplotlib.pyplot", "matplotlib")
    compared = [row for row in rows if row.peer in PEERS and "batch" in row.work]
    ours = {row.work: row.ours for row in compared if row.peer == next(iter(PEERS))}
    series = {"Twinshade WebGPU": ("#2a6fdb", ours)}
    series |= {peer: (color, {r.work: r.theirs for r in compared if r.peer == peer}) for peer, color in PEERS.items()}
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for panel, batch in zip(panels, ("batch 1", "batch 32"), strict=True):
        works = [work for work in ours if work.endswith(batch)]
        for number, (label, (color, times)) in enumerate(series.items()):
            known = {place: times[work] for place, work in enumerate(works) if work in times}
            bars = panel.barh([place + 0.27 * (number - 1) for place in known], known.values(), 0.25, color=color)
            bars.set_label(label)
            panel.bar_label(bars, fmt=" %.2f", fontsize=8)
        panel.set_yticks(range(len(works)), [work.partition(",")[0] for work in works])
        panel.set(title=batch, xlabel="milliseconds, NumPy in to NumPy out")
        panel.invert_yaxis()
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    draw([Row(**row) for row in json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))], Path(sys.argv[2]))
