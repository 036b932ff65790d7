"""The files that are sent, and the models that answer."""

import io
import subprocess
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import ExifTags, Image
from sklearn.datasets import load_sample_images

from benchmarks.harness import DATA
from benchmarks.media_doors.peer import SAMPLE_RATE
from benchmarks.networks import fashion
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.runtimes.speech.evaluation import read_transcripts
from milliner_models.spec.arrays import Array
from milliner_models.spec.description import Description
from milliner_models.store import Store
from milliner_models.store.publishing import publish
from milliner_training.core.learner import Context
from milliner_training.core.options import Options
from milliner_training.pipeline.planning import plan

PEER = Path(__file__).with_name("peer.py")


def write_files(folder: Path, peer_python: Path) -> None:
    """Folders with a sub-folder for each class, and single files beside them."""
    random = np.random.default_rng(0)
    X, y = fashion.load("t10k")
    _write(folder / "small", "png", ((y[n], _png(X[n, ..., 0])) for n in range(5000)))

    scenes = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    crops = ((n % 2, scenes[n % 2].crop((n, 0, n + 560, 420))) for n in range(16))
    _write(folder / "web", "jpg", ((label, _jpeg(crop)) for label, crop in crops))
    photos = [phone_photo(scene, random) for scene in scenes]
    _write(folder / "photos", "jpg", ((n % 2, photos[n % 2]) for n in range(12)))
    heic = [peer_python, PEER, "heic", folder / "photos/0/0.jpg", folder / "photo.heic"]
    subprocess.run(list(map(str, heic)), check=True)

    said = [clip for clip, _ in read_transcripts(DATA / "speech")]
    clips = [decode_audio(clip.read_bytes(), SAMPLE_RATE) for clip in said]
    speech = np.concatenate(clips)
    seconds = speech[: 250 * SAMPLE_RATE].reshape(-1, SAMPLE_RATE)
    noises = random.normal(0, 0.1, seconds.shape).astype(np.float32)
    sounds = [("speech", clip) for clip in seconds] + [("noise", clip) for clip in noises]
    _write(folder / "clips", "wav", ((label, _recording(clip, "wav")) for label, clip in sounds))
    for name, length in (("memo.m4a", 5), ("minute.m4a", 60)):
        (folder / name).write_bytes(_recording(speech[: length * SAMPLE_RATE], "ipod", 44_100))
    (folder / "long.wav").write_bytes(_recording(speech[: 120 * SAMPLE_RATE], "wav", 44_100))


def train_models(folder: Path, store: Store) -> None:
    """The default model for each folder, briefly trained."""
    for name, data in (("cnn", "small"), ("backbone", "web"), ("sound", "clips")):
        settings = {"max_iter": 2} if name == "cnn" else {}
        options = Options(name=name, settings=settings, augment=False, new_schema=True)
        dataset, learner = plan(folder / data, options, store, lambda _: None)
        predictor = learner.fit(dataset.examples, Context()).predictor
        model = Description(input=dataset.input, output=dataset.output, predictor=predictor)
        publish(store, name, model, dataset.examples.X[:2])


def _write(folder: Path, suffix: str, files: Iterable[tuple[object, bytes]]) -> None:
    for number, (label, content) in enumerate(files):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        (folder / str(label) / f"{number}.{suffix}").write_bytes(content)


def _png(pixels: Array) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _jpeg(image: Image.Image, exif: bytes = b"") -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=90, exif=exif)
    return file.getvalue()


def phone_photo(scene: Image.Image, random: np.random.Generator) -> bytes:
    """12 megapixels, held upright, with the grain that brings it to a phone's 3 MB."""
    pixels = np.asarray(scene.transpose(Image.Transpose.ROTATE_90).resize((4032, 3024)))
    grain = random.integers(-7, 8, (*pixels.shape[:2], 1), np.int16)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return _jpeg(Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)), exif.tobytes())


def _recording(samples: Array, container: str, rate: int = SAMPLE_RATE) -> bytes:
    frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
    frame.sample_rate = SAMPLE_RATE
    with av.open(file := io.BytesIO(), "w", container) as output:
        stream = output.add_stream(
            "pcm_s16le" if container == "wav" else "aac", rate, layout="mono"
        )
        assert isinstance(stream, av.AudioStream)
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()
