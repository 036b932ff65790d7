"""Converted sentence encoders beside sentence-transformers: how alike, how fast on a core."""

import argparse
import json
import subprocess
import time

import numpy as np
import polars as pl

from benchmarks.harness import DATA, environment, print_table
from benchmarks.text_serving import text_peer
from milliner_models.importers.sentence.importing import read_encoder
from milliner_models.importers.source import ModelSource

_MODELS = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "intfloat/e5-small-v2",
)
# For each list of texts: the vectors, and the CPU seconds one at a time and in batches.
_THEIRS = """
import json, sys, time, sentence_transformers, torch
torch.set_num_threads(1)
model = sentence_transformers.SentenceTransformer(sys.argv[1], device="cpu")
model.encode("Warming up.")
for texts in json.load(sys.stdin):
    seconds = []
    for size in (1, 32):
        start = time.process_time()
        vectors = model.encode(texts, batch_size=size)
        seconds.append(time.process_time() - start)
    print(json.dumps([vectors.tolist(), seconds]))
"""


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks encoders", description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS, help="OWNER/MODEL on Hugging Face")
    samples = {
        "Banking77": pl.read_csv(DATA / "text" / "banking77-test.csv")["text"][::12].to_list(),
        "reviews": pl.read_csv(DATA / "text" / "food-reviews-test.csv.gz")["review"][:64].to_list(),
    }
    header = ["encoder", "texts", "mean cosine", "least", "ms a text", "theirs", "theirs, batched"]
    models = parser.parse_args(argv).models
    print_table(header, (row for model in models for row in _rows(model, samples)))


def _rows(model: str, samples: dict[str, list[str]]) -> list[list[str]]:
    answers = subprocess.check_output(
        [text_peer(), "-c", _THEIRS, model],
        input=json.dumps(list(samples.values())),
        env=environment(),
        text=True,
    )
    embed, rows = read_encoder(ModelSource(f"hf:{model}")).compile(1), []
    for (name, texts), answer in zip(samples.items(), answers.splitlines(), strict=True):
        theirs, their_seconds = json.loads(answer)
        start = time.process_time()
        ours = embed(np.array(texts, object)[:, None])
        seconds = [time.process_time() - start, *their_seconds]
        lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
        cosines = (ours * theirs).sum(axis=1) / lengths
        times = (f"{1000 * each / len(texts):.1f}" for each in seconds)
        rows.append([model, name, f"{cosines.mean():.4f}", f"{cosines.min():.4f}", *times])
    return rows
