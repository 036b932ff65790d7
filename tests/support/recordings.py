"""Encodes samples as phones and browsers do."""

import io
import subprocess

import av
import numpy as np

from tests.support.needs import program

RATE = 16_000

# Container, codec, rate and channel layout.
FORMATS = {
    "wav": ("wav", "pcm_s16le", 16_000, "mono"),
    "wav-24-bit": ("wav", "pcm_s24le", 96_000, "stereo"),
    "wav-7.1": ("wav", "pcm_f32le", 22_050, "7.1"),
    "flac": ("flac", "flac", 44_100, "stereo"),
    # The LAME in PyAV 19.2 fails to finish a stereo file at 44.1 kHz.
    "mp3": ("mp3", "libmp3lame", 48_000, "stereo"),
    "m4a": ("ipod", "aac", 44_100, "mono"),
    "m4a-lossless": ("ipod", "alac", 48_000, "stereo"),
    "caf": ("caf", "pcm_s16be", 44_100, "mono"),
    "3gp": ("3gp", "aac", 8_000, "mono"),
    "aac": ("adts", "aac", 48_000, "stereo"),
    "aiff": ("aiff", "pcm_s16be", 44_100, "stereo"),
    "au": ("au", "pcm_mulaw", 8_000, "mono"),
    "w64": ("w64", "pcm_s24le", 48_000, "mono"),
    "wma": ("asf", "wmav2", 44_100, "stereo"),
    "ogg": ("ogg", "libopus", 48_000, "mono"),
    "webm": ("webm", "libopus", 48_000, "stereo"),
}


def encode(samples, kind="wav", options=None, **tags):
    """`samples` are mono at 16 kHz; `kind` is a name or a row like those of `FORMATS`."""
    format, codec, rate, layout = FORMATS.get(kind, kind)
    file = io.BytesIO()
    with av.open(file, "w", format=format, options=options) as container:
        container.metadata.update(tags)
        stream = container.add_stream(codec, rate, layout=layout)
        if codec == "wmav2":  # it has no bit rate of its own
            stream.bit_rate = 128_000
        interleaved = np.repeat(np.float32(samples), av.AudioLayout(layout).nb_channels)[None]
        frame = av.AudioFrame.from_ndarray(interleaved, "flt", layout)
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def noise(seconds, level, seed=0):
    """White noise with this standard deviation."""
    return np.random.default_rng(seed).normal(0, level, int(seconds * RATE)).astype(np.float32)


def amr(samples):
    """PyAV decodes AMR but has no encoder. SoX's sends comfort noise in pauses, as phones do."""
    command = [program("sox"), "-t", "wav", "-", "-r", "8000", "-C", "7", "-t", "amr-nb", "-"]
    return subprocess.run(command, input=encode(samples), capture_output=True, check=True).stdout


def spoken(text, voice="en-us", words_a_minute=150):
    command = [program("espeak-ng"), "-v", voice, "-s", str(words_a_minute), "--stdout", text]
    return subprocess.run(command, capture_output=True, check=True).stdout


def remux(content, format):
    file = io.BytesIO()
    with av.open(io.BytesIO(content)) as source, av.open(file, "w", format=format) as target:
        stream = target.add_stream_from_template(source.streams.audio[0], opaque=True)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                target.mux(packet)
    return file.getvalue()
