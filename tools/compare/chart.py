#!/usr/bin/env python3
"""Draws the speed-ups that `compare.py conv` printed: chart.py OUT.svg RESULTS.csv... It needs matplotlib."""

import csv
import sys
from pathlib import Path

from matplotlib import pyplot


def speedups(path: Path) -> dict[str, float]:
    lines = [line for line in path.read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    return {row["name"]: float(row["speedup"]) for row in csv.DictReader(lines)}


def main() -> None:
    runs = {path.stem: speedups(path) for path in map(Path, sys.argv[2:])}
    names = list(dict.fromkeys(name for run in runs.values() for name in run))
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "volute"})
    figure, axes = pyplot.subplots(figsize=(8, 0.8 + 0.22 * len(names)), layout="constrained")
    for (label, run), marker in zip(runs.items(), "osD^v<>", strict=False):
        axes.scatter(list(run.values()), [names.index(name) for name in run], label=label, marker=marker, alpha=0.8)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="Speed-up over PyTorch, three passes summed", ylim=(len(names), -1))
    axes.set_xticks([1, 2, 4, 8, 16, 32], ["1x", "2x", "4x", "8x", "16x", "32x"])
    axes.set_yticks(range(len(names)), names)
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(sys.argv[1], metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
