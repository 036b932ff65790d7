"""What a competent team would write by hand around Milliner's own model.onnx.

It runs in the peers' environment, as one of:

    peer.py serve STORE                 FastAPI on a free port
    peer.py predict STORE MODEL WAY FOLDER   a CSV of predictions
    peer.py heic FROM TO                a tiled HEIC with a thumbnail, as phones save them

A *way* is a decoding library, alone or on a thread for each core.
"""

import base64
import csv
import functools
import io
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

sys.path.append(str(Path(__file__).parents[2]))
from benchmarks.timing import median_seconds

CORES = len(os.sched_getaffinity(0))
SAMPLE_RATE = 16_000
_POOL = ThreadPoolExecutor(CORES)
_library = functools.cache(import_module)

Shape = list[int]


def with_pillow(content: bytes, shape: Shape) -> Any:
    if content[4:8] == b"ftyp":
        _library("pillow_heif").register_heif_opener()
    operations, (height, width, channels) = _library("PIL.ImageOps"), shape
    image, mode = _library("PIL.Image").open(io.BytesIO(content)), "L" if channels == 1 else "RGB"
    image.draft(mode, (width, height))
    operations.exif_transpose(image, in_place=True)
    if image.size != (width, height):
        image = operations.fit(image, (width, height))
    return np.asarray(image.convert(mode)).reshape(shape)


def with_opencv(content: bytes, shape: Shape) -> Any:
    cv2, (height, width, channels) = _library("cv2"), shape
    # A file of a megabyte is a phone's photo, and can be shrunk as it is decoded.
    reduced = "REDUCED_{}_8" if len(content) > 1 << 20 else "{}"
    flag = getattr(cv2, "IMREAD_" + reduced.format("GRAYSCALE" if channels == 1 else "COLOR"))
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flag)
    if pixels.shape[:2] != (height, width):
        side = min(pixels.shape[:2])
        top, left = ((length - side) // 2 for length in pixels.shape[:2])
        middle = pixels[top : top + side, left : left + side]
        pixels = cv2.resize(middle, (width, height), interpolation=cv2.INTER_AREA)
    return pixels.reshape(shape)[..., ::-1]


def with_soundfile(content: bytes, shape: Shape) -> Any:
    samples, rate = _library("soundfile").read(io.BytesIO(content), dtype="float32")
    samples = samples if samples.ndim == 1 else samples @ np.full(2, 0.5, np.float32)
    if rate != SAMPLE_RATE:
        samples = _library("soxr").resample(samples, rate, SAMPLE_RATE)
    return samples


def with_pyav(content: bytes, shape: Shape) -> Any:
    av = _library("av")
    resampler = av.AudioResampler("flt", "mono", SAMPLE_RATE, frame_size=SAMPLE_RATE)
    with av.open(io.BytesIO(content)) as container:
        frames = [*container.decode(audio=0), None]
    pieces = [piece.to_ndarray()[0] for frame in frames for piece in resampler.resample(frame)]
    return np.concatenate(pieces)


class Model:
    def __init__(self, file: Path) -> None:
        onnxruntime = _library("onnxruntime")
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        self._session = onnxruntime.InferenceSession(file, options)
        (source,) = self._session.get_inputs()
        self._input, self._shape, self.way = source.name, source.shape[1:], ""
        if about := self._session.get_modelmeta().custom_metadata_map.get("milliner.image"):
            self._shape = [json.loads(about)[axis] for axis in ("height", "width", "channels")]
        if about := self._session.get_modelmeta().custom_metadata_map.get("milliner.audio"):
            self._shape = [json.loads(about)["samples"]]

    def read(self, files: list[Any]) -> Any:
        library, _, threads = self.way.partition("+")
        decode = globals()[f"with_{library}"]

        def read_one(file: Path | bytes) -> Any:
            return decode(file if isinstance(file, bytes) else file.read_bytes(), self._shape)

        return np.stack(list((_POOL.map if threads else map)(read_one, files)))

    def predict(self, files: list[Any]) -> dict[str, Any]:
        wanted = ["prediction", "probabilities"]
        labels, probabilities = self._session.run(wanted, {self._input: self.read(files)})
        return {"predictions": labels.tolist(), "probabilities": probabilities.tolist()}

    def choose_way(self, ways: list[str], files: list[Any]) -> None:
        """Keeps the way that is fastest on a few of the files."""
        seconds, few = {}, files[: len(files) // 25 + 2]
        for self.way in ways:
            seconds[self.way] = median_seconds(lambda: self.read(few))
        self.way = min(seconds, key=seconds.__getitem__)


def serve(store: str) -> None:
    fastapi, orjson, uvicorn = map(import_module, ("fastapi", "orjson", "uvicorn"))
    app = fastapi.FastAPI(openapi_url=None)
    model = functools.cache(lambda name: Model(Path(store, name, "1", "model.onnx")))

    async def raw(request: Any) -> list[bytes]:
        return [await request.body()]

    async def multipart(request: Any) -> list[bytes]:
        async with request.form() as form:
            return [await file.read() for file in form.getlist("file")]

    async def encoded(request: Any) -> list[bytes]:
        instances = orjson.loads(await request.body())["instances"]
        return [base64.b64decode(instance["b64"]) for instance in instances]

    doors = {"raw": raw, "multipart": multipart, "base64": encoded}

    async def predict(request: Any) -> Any:
        files = await doors[request.path_params["door"]](request)
        answer = model(request.path_params["name"]).predict(files)
        return fastapi.Response(orjson.dumps(answer), media_type="application/json")

    async def measure(request: Any) -> Any:
        """Times reading files, or predicting from their bytes, with no HTTP."""
        asked, chosen = await request.json(), model(request.path_params["name"])
        paths = [Path(file) for file in asked["files"]]
        files = paths if asked["only_reading"] else [path.read_bytes() for path in paths]
        work = chosen.read if asked["only_reading"] else chosen.predict
        if asked["ways"]:
            chosen.choose_way(asked["ways"], files)
        return fastapi.responses.JSONResponse([chosen.way, median_seconds(lambda: work(files))])

    app.add_route("/{name}/measure", measure, ["POST"])
    app.add_route("/{name}/{door}", predict, ["POST"])
    listener = socket.create_server(("127.0.0.1", 0))
    print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
    config = uvicorn.Config(
        app, loop="uvloop", log_level="warning", proxy_headers=False, timeout_keep_alive=600
    )
    uvicorn.Server(config).run([listener])


def predict(store: str, name: str, way: str, folder: str) -> None:
    model, files = Model(Path(store, name, "1", "model.onnx")), sorted(Path(folder).glob("*/*"))
    model.way, writer = way, csv.writer(sys.stdout)
    for start in range(0, len(files), 32):
        some = files[start : start + 32]
        for file, label, chances in zip(some, *model.predict(some).values(), strict=True):
            writer.writerow([file, label, *chances])


def heic(source: str, target: str) -> None:
    _library("pillow_heif").register_heif_opener()
    options = {"quality": 45, "thumbnails": [416], "enc_params": {"preset": "superfast"}}
    _library("PIL.Image").open(source).save(target, tile_size=512, **options)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
