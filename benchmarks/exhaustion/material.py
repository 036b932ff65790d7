"""The models that are served, and the small files that cost so much to decode."""

import io
import math
import shutil
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image

from benchmarks.harness import ROOT
from milliner_models.spec.description import Description
from milliner_models.spec.schema import Classification, Column, TableInput
from milliner_models.steps.activations import Softmax
from milliner_models.steps.combine import Chain
from milliner_models.steps.dense import Dense
from milliner_models.store import Store, rollout


def fill_store(store: Store) -> None:
    """All but the model called `speech`."""
    add_linear(store, "small", columns=8, classes=2)
    add_linear(store, "classes", columns=1, classes=1000)
    add_linear(store, "columns", columns=5000, classes=2)
    shutil.copytree(ROOT / "tests/stored/0.1.0/pictures", Path(store.location, "pictures"))


def add_linear(store: Store, name: str, columns: int, classes: int) -> None:
    """Its columns, `x0` and on, are all optional."""
    source = TableInput(
        tuple(Column(f"x{n}", "number", optional=True, had_gaps=True) for n in range(columns))
    )
    output = Classification("y", tuple(range(classes)))
    weights = np.random.default_rng(0).normal(size=(columns, classes)).astype(np.float32)
    predictor = Chain([Dense(weights, np.zeros(classes, np.float32)), Softmax()])
    files = {"model.json": Description(input=source, output=output, predictor=predictor).to_json()}
    rollout.release(store, store.add(name, files, runtime="described", input=source, output=output))


def webp(pixels: int) -> bytes:
    side = math.isqrt(pixels)
    Image.new("RGB", (side, side), "teal").save(file := io.BytesIO(), "WEBP", method=0)
    return file.getvalue()


def jpeg_with_a_scan_for_each_channel(pixels: int) -> bytes:
    """All grey, and not progressive. Each table has one code, so a block is two bits of zero."""

    def segment(marker: int, content: bytes) -> bytes:
        return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content

    side, channels = math.isqrt(pixels) // 16 * 16, (1, 2, 3)
    frame = b"\x08" + 2 * side.to_bytes(2) + b"\x03" + b"".join(b"%c\x11\0" % c for c in channels)
    head = segment(0xDB, b"\0" + b"\x01" * 64) + segment(0xC0, frame)
    head += b"".join(segment(0xC4, b"%c\x01" % kind + bytes(16)) for kind in (0x00, 0x10))
    scans = (segment(0xDA, b"\x01%c\0\0\x3f\0" % c) + bytes(side**2 // 256) for c in channels)
    return b"\xff\xd8" + head + b"".join(scans) + b"\xff\xd9"


def phone_photos(pixels: int) -> dict[str, bytes]:
    """Held upright. The HEIC is in tiles, as an iPhone's is."""
    unit = round(math.sqrt(pixels / 12) / 2) * 2
    scene = np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8)
    photo, exif = Image.fromarray(scene).resize((4 * unit, 3 * unit)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    photo.save(jpeg := io.BytesIO(), "JPEG", quality=95, exif=exif)
    options = {"tile_size": 512, "chroma": 420, "enc_params": {"preset": "ultrafast"}}
    pillow_heif.from_pillow(photo).save(heic := io.BytesIO(), exif=exif.tobytes(), **options)
    return {"JPEG": jpeg.getvalue(), "HEIC": heic.getvalue()}
