"""Shows what augmentation does to a folder's examples."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from milliner_models.errors import Refused
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.spec.arrays import Array
from milliner_models.spec.schema import AudioInput, Classification
from milliner_training.core.examples import Dataset
from milliner_training.learners.media.augmentation import draw_pictures, vary_recordings

_EXAMPLES = 12
_PICTURE_COPIES, _SOUND_COPIES = 7, 3
_CELL, _GAP, _CAPTION = 128, 4, 16


def preview_augmentation(dataset: Dataset, folder: Path) -> list[Path]:
    """Writes a few examples of each class beside changed copies, and overwrites nothing."""
    assert isinstance(dataset.output, Classification)
    X, y = dataset.examples.X, dataset.examples.y
    random = np.random.default_rng(0)
    members = [random.permutation(np.flatnonzero(y == number)) for number in np.unique(y)]
    rows = [rows[turn] for turn in range(_EXAMPLES) for rows in members if turn < len(rows)]
    rows = sorted(rows[:_EXAMPLES])
    labels = [str(dataset.output.classes[y[row]]) for row in rows]

    files = {}
    if isinstance(dataset.input, AudioInput):
        vary = vary_recordings(X.shape[1], dataset.input.sample_rate)
        for place, (row, label) in enumerate(zip(rows, labels, strict=True), 1):
            clips = [X[row], *vary(X[np.full(_SOUND_COPIES, row)], random)]
            for copy, clip in enumerate(clips):
                name = f"{label[:50]}-{place}-{f'changed-{copy}' if copy else 'original'}.wav"
                files[name] = encode_wav(clip, dataset.input.sample_rate)
    else:
        draw = draw_pictures(X, fraction=1)
        strips = [[X[row], *draw(np.full(_PICTURE_COPIES, row), random)] for row in rows]
        files["augmented.png"] = _contact_sheet(strips, labels)

    paths = [folder / name for name in files]
    if taken := next((path for path in paths if path.exists()), None):
        raise Refused(f"{taken} exists already. Remove it, or preview into another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in zip(paths, files.values(), strict=True):
        path.write_bytes(content)
    return paths


def _contact_sheet(strips: list[list[Array]], labels: list[str]) -> bytes:
    height, width, _ = strips[0][0].shape
    size = (_CELL, min(max(1, _CELL * height // width), 2 * _CELL))
    across, down = size[0] + _GAP, size[1] + _CAPTION + _GAP
    sheet = Image.new("RGB", (across * len(strips[0]), down * len(strips)), "white")
    for row, (strip, label) in enumerate(zip(strips, labels, strict=True)):
        ImageDraw.Draw(sheet).text((2, row * down + 2), f"{label}: original, then changed", "black")
        for column, pixels in enumerate(strip):
            picture = Image.fromarray(np.broadcast_to(pixels, (height, width, 3)))
            sheet.paste(picture.resize(size), (column * across, row * down + _CAPTION))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
