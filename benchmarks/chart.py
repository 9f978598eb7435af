"""Draws what compare.py measured: python benchmarks/chart.py RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib
from compare import MEASURES, figure
from matplotlib.figure import Figure

SHOWN = ("steps_per_s", "flows_per_s", "p50_ms", "resumes_per_s", "idle_pss_mb")
NAMES = {
    "batonflow": "Batonflow",
    "batonflow:embedded": "Batonflow, embedded",
    "batonflow:remote": "Batonflow, separate executor",
    "restate": "Restate",
    "dbos": "DBOS",
    "spiff": "SpiffWorkflow",
}
OURS, OTHERS = "#1c7ed6", "#adb5bd"


def draw(results):
    measures = [measure for measure in MEASURES if measure[2] in SHOWN and measure[1] in results]
    rows = (len(measures) + 1) // 2
    chart = Figure(figsize=(11.5, 1.8 * rows), layout="constrained")
    panels = chart.subplots(rows, 2).flat
    for panel, (heading, workload, field, more_is_better) in zip(panels, measures, strict=False):
        values = {peer: result[field] for peer, result in results[workload].items() if result}
        colours = [OURS if peer.startswith("batonflow") else OTHERS for peer in values]
        bars = panel.barh([NAMES.get(peer, peer) for peer in values], list(values.values()), color=colours)
        panel.bar_label(bars, list(map(figure, values.values())), padding=3)
        panel.set_title(heading + ("" if more_is_better else " (less is better)"), loc="left", weight="bold", size=10)
        panel.invert_yaxis()
        panel.margins(x=0.15)
        panel.set_xticks([])
        panel.tick_params(left=False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    return chart


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "batonflow"})
    draw(json.loads(source.read_text())).savefig(target, metadata={"Date": None})
