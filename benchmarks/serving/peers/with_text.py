"""A text classifier behind FastAPI and orjson. Given a CSV file, this fits it instead."""

import asyncio
import csv
import os
import pickle
import sys
from pathlib import Path
from typing import Any

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union

MODEL = Path(os.environ["PEER_MODEL"])
app = FastAPI(openapi_url=None)
_waiting: list[tuple[list[str], asyncio.Future[Any]]] = []

if MODEL.stem == "encoder":
    import torch
    from sentence_transformers import SentenceTransformer

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    features = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu").encode
else:
    features = list


def fit(table: str) -> None:
    with Path(table).open(newline="") as file:
        texts, labels = zip(*[*csv.reader(file)][1:], strict=True)
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4), sublinear_tf=True)
    steps = {"encoder": [], "words": [words], "characters": [make_union(words, characters)]}
    model = make_pipeline(*steps[MODEL.stem], LogisticRegression(C=20))
    model.fit(features(list(texts)), labels)
    # Otherwise each call's product copies all the weights.
    model[-1].coef_ = model[-1].coef_.copy("F")
    MODEL.write_bytes(pickle.dumps(model))


@app.post("/plain")
async def plain(request: Request) -> Response:
    return _reply(_probabilities(orjson.loads(await request.body())["instances"]))


@app.post("/batching")
async def batching(request: Request) -> Response:
    """Requests that have arrived together share one call, as they do in Milliner."""
    texts, loop = orjson.loads(await request.body())["instances"], asyncio.get_running_loop()
    if not _waiting:
        loop.call_later(0.001, _flush)
    _waiting.append((texts, answer := loop.create_future()))
    return _reply(await answer)


def _flush() -> None:
    batch, _waiting[:] = _waiting[:], []
    probabilities, start = _probabilities([text for texts, _ in batch for text in texts]), 0
    for texts, answer in batch:
        answer.set_result(probabilities[start : (start := start + len(texts))])


def _probabilities(texts: list[str]) -> Any:
    return classifier.predict_proba(features(texts)).astype("float32", "C")


def _reply(probabilities: Any) -> Response:
    predictions = classifier.classes_[probabilities.argmax(1)].tolist()
    content = {"predictions": predictions, "probabilities": probabilities}
    text = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(text, media_type="application/json")


if sys.argv[1:]:
    fit(sys.argv[1])
else:
    classifier = pickle.loads(MODEL.read_bytes())
    quickest = {"loop": "uvloop", "http": "httptools", "access_log": False, "proxy_headers": False}
    uvicorn.run(app, port=int(os.environ["PEER_PORT"]), **quickest)
