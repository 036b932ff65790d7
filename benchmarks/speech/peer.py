"""Runs in the peers' environment: `peer.py NAME THREADS FOLDER` serves one peer on a free port.

The server is as thin as can be, so that nearly all of a request's time is the peer's own. With a
recording's path after those, faster-whisper prints its text instead.
"""

import base64
import io
import json
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from pathlib import Path
from typing import Any

Transcribe = Callable[[Any], str]

WHISPER, MOONSHINE = "openai/whisper-base", "onnx-community/moonshine-base-ONNX"


def _download(repository: str, file: str) -> str:
    return str(import_module("huggingface_hub").hf_hub_download(repository, file))


def _moonshine_files(suffix: str) -> list[str]:
    parts = ("encoder_model", "decoder_model_merged")
    return [_download(MOONSHINE, f"onnx/{part}{suffix}.onnx") for part in parts]


def _whisper_model(threads: int, folder: Path, workers: int = 1) -> Any:
    converted = folder / "whisper-base-int8"
    if not (converted / "tokenizer.json").exists():
        converter = import_module("ctranslate2.converters").TransformersConverter
        converter(WHISPER, copy_files=["tokenizer.json"]).convert(
            str(converted), quantization="int8", force=True
        )
    load = import_module("faster_whisper").WhisperModel
    return load(
        str(converted), "cpu", compute_type="int8", cpu_threads=threads, num_workers=workers
    )


def timed_words(cores: int, folder: Path, windows: Path) -> None:
    """Prints the words of each pickled window with their times, and the seconds that all took.

    Each core reads one at a time, going on from the text that comes with it.
    """
    model = _whisper_model(1, folder, workers=cores)

    def read(window: tuple[Any, str]) -> list[tuple[str, float, float]]:
        options = {"language": "en", "beam_size": 1, "temperature": 0, "word_timestamps": True}
        segments, _ = model.transcribe(window[0], prefix=window[1] or None, **options)
        return [(w.word, float(w.start), float(w.end)) for s in segments for w in s.words]

    given = pickle.loads(windows.read_bytes())
    with ThreadPoolExecutor(cores) as pool:
        list(pool.map(read, given[:cores]))
        start = time.perf_counter()
        words = list(pool.map(read, given))
    print(json.dumps({"words": words, "seconds": time.perf_counter() - start}))


def faster_whisper(threads: int, folder: Path) -> Transcribe:
    model = _whisper_model(threads, folder)

    def transcribe(samples: Any) -> str:
        segments, _ = model.transcribe(
            samples, language="en", beam_size=1, temperature=0, without_timestamps=True
        )
        return "".join(segment.text for segment in segments)

    return transcribe


def moonshine_onnx(threads: int, suffix: str) -> Transcribe:
    package, onnxruntime = import_module("moonshine_onnx"), import_module("onnxruntime")
    files = _moonshine_files(suffix)
    model = package.MoonshineOnnxModel(str(Path(_moonshine_files("")[0]).parent), "base")
    # The package has no setting for threads.
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model.encoder, model.decoder = (onnxruntime.InferenceSession(file, options) for file in files)
    tokenizer = package.load_tokenizer()
    return lambda samples: str(tokenizer.decode_batch(model.generate(samples[None]))[0])


def sherpa_onnx(threads: int, folder: Path) -> Transcribe:
    pieces = json.loads(Path(_download(MOONSHINE, "tokenizer.json")).read_bytes())["model"]["vocab"]
    tokens = folder / "moonshine-tokens.txt"
    spelled = (base64.b64encode(piece.replace("▁", " ").encode()).decode() for piece in pieces)
    tokens.write_text("".join(f"{a} {b}\n" for a, b in zip(spelled, pieces.values(), strict=True)))
    recogniser = import_module("sherpa_onnx").OfflineRecognizer.from_moonshine_v2(
        *_moonshine_files("_quantized"), str(tokens), num_threads=threads
    )

    def transcribe(samples: Any) -> str:
        stream = recogniser.create_stream()
        stream.accept_waveform(16_000, samples)
        recogniser.decode_stream(stream)
        return str(stream.result.text)

    return transcribe


def serve(name: str, threads: int, folder: Path) -> None:
    loaders: dict[str, Callable[[], Transcribe]] = {
        "faster-whisper": lambda: faster_whisper(threads, folder),
        "moonshine-onnx-int8": lambda: moonshine_onnx(threads, "_quantized"),
        "moonshine-onnx-float": lambda: moonshine_onnx(threads, ""),
        "sherpa-onnx": lambda: sherpa_onnx(threads, folder),
    }
    transcribe, read = loaders[name](), import_module("soundfile").read

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            clip = io.BytesIO(self.rfile.read(int(self.headers["Content-Length"])))
            text = transcribe(read(clip, dtype="float32")[0])
            body = json.dumps({"predictions": [text]}).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = HTTPServer(("127.0.0.1", 0), Handler)
    print(json.dumps({"url": f"http://127.0.0.1:{server.server_port}"}), flush=True)
    server.serve_forever()


if __name__ == "__main__":
    name, threads, folder, *recording = sys.argv[1:]
    if name == "timed-words":
        timed_words(int(threads), Path(folder), Path(*recording))
    elif recording:
        print(faster_whisper(int(threads), Path(folder))(*recording))
    else:
        serve(name, int(threads), Path(folder))
