"""Draws the first table of docs/benchmarks.md as docs/benchmarks.png."""

import re

from matplotlib.figure import Figure

from benchmarks.harness import ROOT

_ROW = re.compile(r"^\| (.+?) \| (.+?) \| ([\d.]+)x \| ([\d.]+)x \|", re.MULTILINE)


def main() -> None:
    rows = _ROW.findall((ROOT / "docs" / "benchmarks.md").read_text().split("\n## ")[0])[::-1]
    titles = [f"{task} (against {peer})" for task, peer, _, _ in rows]
    measured, targets = ([float(row[place]) for row in rows] for place in (2, 3))
    figure = Figure(figsize=(9, 0.36 * len(rows) + 1), layout="constrained")
    axes = figure.subplots()
    colours = ["#3d47b8" if m >= t else "#c2571a" for m, t in zip(measured, targets, strict=True)]
    axes.bar_label(axes.barh(titles, measured, color=colours), fmt="%gx", padding=14)
    axes.plot(targets, titles, "|", color="black", markersize=16, label="target")
    axes.set(
        xlabel="times as fast as the peer (orange: target missed)", xlim=(0, max(measured) + 3)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(ROOT / "docs" / "benchmarks.png", dpi=110)


if __name__ == "__main__":
    main()
