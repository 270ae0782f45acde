"""Draws the README's chart from the first table of docs/benchmarks.md."""

import re
from pathlib import Path

import matplotlib as mpl
from matplotlib.figure import Figure

from benchmarks.workloads import WORKLOADS

DOCS = Path(__file__).parents[1] / "docs"


def main():
    lines = re.findall(r"^\| (.+?) \|.*\| ([\d.]+)x \|$", (DOCS / "benchmarks.md").read_text(), re.MULTILINE)
    gains = {}
    for name, gain in lines:
        if name in WORKLOADS:
            gains.setdefault(name, float(gain))
    names = sorted(gains, key=gains.get)
    figure = Figure((7, 4.6), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(names, [gains[name] - 1 for name in names], left=1, color="#2b6cb0")
    axes.bar_label(bars, [f"{gains[name]:.1f}x" for name in names], padding=3)
    axes.set(xscale="log", xlim=(1, 80), xlabel="Times as fast as the fastest peer (fit plus search)")
    axes.set_xticks([1, 2, 5, 10, 20, 50], ["1", "2", "5", "10", "20", "50"])
    axes.margins(y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "nearkin"}):
        figure.savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
