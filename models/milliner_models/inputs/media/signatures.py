"""Tells pictures and recordings from tables by their first bytes. Imports nothing heavy."""

import contextlib
import os
import re
from pathlib import Path
from typing import Any

# Each format that audio.py reads. In MP3's bare frame header, 0xFE would be UTF-16's mark instead.
RECORDING = (
    rb"(RIFF|RIFX|RF64|BW64)....WAVE|fLaC[\0\x80]|OggS\0|caff\0|#!AMR(-WB)?\n|\x1a\x45\xdf\xa3"
    rb"|ID3[\x02-\x04]\0|\xff[\xe2-\xe7\xf2-\xf7\xfa-\xfd]|\0...(ftyp(?!hei|mif|avi)|moov|wide)"
    rb"|\xff[\xf0\xf1\xf8\xf9]|FORM....AIF[FC]|riff\x2e\x91\xcf\x11|\.snd\0|APETAGEX.[\x03\x07]\0"
    rb"|\x30\x26\xb2\x75\x8e\x66\xcf\x11"
)
# The first to match names a picture's format. An AVIF may give a general brand before its own.
PICTURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WebP": rb"RIFF....WEBP",
    "AVIF": rb"\0...ftyp((mif1|msf1)(....){1,6})?avi[fs]",
    "HEIC": rb"\0...ftyp(hei[cxms]|hev[cx]|mif1|msf1)",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\0|MM\0[*+]",
    "BMP": rb"BM.{12}[\x0c-\x7c]\0\0\0",
}
_RECORDING_START = re.compile(RECORDING, re.DOTALL)
_HEAD_BYTES = 12


def is_recording(file: Any) -> bool:
    """`file` is bytes, a path or an open file, from which nothing is consumed."""
    head = file if isinstance(file, bytes) else _head(file)
    return isinstance(head, bytes) and bool(_RECORDING_START.match(head))


def _head(file: Any) -> object:
    # Whoever reads the file next will say what is wrong with it.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        if isinstance(file, str | os.PathLike):
            if not Path(file).is_file():  # a pipe can be read only once
                return None
            with Path(file).open("rb") as opened:
                return opened.read(_HEAD_BYTES)
        if hasattr(file, "peek"):
            return file.peek(_HEAD_BYTES)
        start = file.tell()
        head = file.read(_HEAD_BYTES)
        file.seek(start)
        return head
    return None
