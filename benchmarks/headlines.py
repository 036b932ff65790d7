"""Writes the manual's headline figures, and their chart, from the stored results."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import HEADLINE, ROOT
from benchmarks.recording import AVX2_RESULTS, RESULTS

_TABLE = re.compile(r"(?<=<!-- headlines -->\n).*?(?=<!-- end -->)", re.DOTALL)


class Headline(NamedTuple):
    task: str
    peer: str
    target: float
    is_in_readme: bool = False


# By the name under which a suite prints its figure.
HEADLINES = {
    "one row": Headline("Serving one row a request", "FastAPI + onnxruntime", 3, True),
    "one row, MLServer": Headline("Serving one row a request", "MLServer", 8),
    "256 rows": Headline("Serving 256 rows a request", "the fastest of five servers", 2.5),
    "boosting": Headline("Fitting boosted trees", "the faster of XGBoost and LightGBM", 2, True),
    "forest": Headline("Fitting a forest", "scikit-learn", 5),
    "forest, least": Headline("Fitting a forest, at worst", "scikit-learn", 5),
    "trees, 1": Headline("Predicting one row with trees", "the fastest of four, same trees", 2),
    "trees, 256": Headline("Predicting 256 rows with trees", "the fastest of four, same trees", 2),
    "CatBoost": Headline("Predicting 100,000 rows with trees", "CatBoost, its own trees", 2),
    "YDF": Headline("Predicting 100,000 rows with trees", "YDF's engine, its own trees", 2),
    "narrow": Headline("Training 30-25-15-10", "the faster of PyTorch and scikit-learn", 2, True),
    "wide": Headline("Training 784-256-128-10", "the faster of PyTorch and scikit-learn", 2, True),
    "convolutions": Headline("Training convolutions", "PyTorch", 1),
    "train": Headline("The whole `train` command", "a script of pandas and a learner", 1, True),
    "train, warm": Headline("`milliner.train` in a warm process", "that script, warm", 1, True),
    "text": Headline("The whole `train` command on text", "fastText at its best", 1, True),
    "whisper": Headline("Speech to text, Whisper base", "faster-whisper base", 3, True),
    "moonshine": Headline("Speech to text, Moonshine base", "its fastest other runner", 2.5, True),
    "photo": Headline("Classifying a 12 MP photo", "Pillow + transformers + FastAPI", 1, True),
    "photo, by hand": Headline("Classifying a 12 MP photo", "OpenCV + onnxruntime + FastAPI", 1),
    "file to file": Headline("Predicting file to file", "pandas + XGBoost + PyArrow", 2),
    "serve": Headline("Starting a server", "FastAPI + onnxruntime", 1),
    "load": Headline("A new process that predicts a row", "onnxruntime by hand", 1),
    "reading": Headline("Reading a table to train on", "pandas", 1),
    "folders": Headline("Reading a folder to train on", "OpenCV or soundfile", 1),
}


def pages() -> dict[Path, str]:
    """Each page that has a table of headlines, as it should be."""
    own, avx2 = _figures(RESULTS), _figures(AVX2_RESULTS)

    def table(names: Sequence[str], has_targets: bool) -> str:
        rows = [["Task", "Against", "AVX-512", "AVX2", "Target"], ["---"] * 5]
        for name in names:
            task, peer, target, _ = HEADLINES[name]
            ratios = (f"{each[name]:.1f}x" if name in each else "" for each in (own, avx2))
            rows.append([task, peer, *ratios, f"{target:g}x"])
        return "".join(f"| {' | '.join(row if has_targets else row[:-1])} |\n" for row in rows)

    leading = [name for name, headline in HEADLINES.items() if headline.is_in_readme]
    tables = {
        ROOT / "README.md": table(leading, has_targets=False),
        ROOT / "docs" / "benchmarks.md": table([*HEADLINES], has_targets=True),
    }
    return {page: _TABLE.sub(text, page.read_text()) for page, text in tables.items()}


def write() -> None:
    for page, text in pages().items():
        page.write_text(text)
    _draw(_figures(RESULTS))


def _figures(folder: Path) -> dict[str, float]:
    printed = "".join(path.read_text() for path in folder.glob("*.md"))
    found = re.findall(rf"^{HEADLINE} \((.+)\): ([\d.]+)x$", printed, re.MULTILINE)
    return {name: float(ratio) for name, ratio in found}


def _draw(figures: dict[str, float]) -> None:
    from matplotlib.figure import Figure

    shown = [(HEADLINES[name], figures[name]) for name in reversed(HEADLINES) if name in figures]
    titles = [f"{each.task} ({each.peer})".replace("`", "") for each, _ in shown]
    colours = ["#3d47b8" if round(ratio, 1) >= each.target else "#c2571a" for each, ratio in shown]
    figure = Figure(figsize=(10, 0.3 * len(shown) + 1), layout="constrained")
    axes = figure.subplots()
    axes.barh(titles, [ratio for _, ratio in shown], color=colours)
    for place, (each, ratio) in enumerate(shown):
        axes.text(max(ratio, each.target) + 0.15, place, f"{ratio:.1f}x", va="center")
    axes.plot([each.target for each, _ in shown], titles, "k|", markersize=14, label="target")
    axes.set_xlabel("times as fast as the peer (orange: target missed)")
    axes.margins(x=0.15, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(ROOT / "docs" / "benchmarks.png", dpi=100)
