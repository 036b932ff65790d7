"""Clips spoken in real time into `/v1/realtime`, through OpenAI's SDK."""

import asyncio
import base64
import contextlib
import itertools
import time
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from openai import AsyncOpenAI
from websockets.exceptions import InvalidStatus

import milliner
from benchmarks.harness import print_table
from benchmarks.speech import servers
from benchmarks.speech.trust import Spoken, matched
from milliner_models.inputs.media.audio import decode_audio
from milliner_models.inputs.media.wav_writing import encode_wav
from milliner_models.runtimes.speech.evaluation import word_errors
from milliner_models.runtimes.speech.recogniser import Recogniser
from milliner_models.runtimes.speech.settings import SAMPLE_RATE
from milliner_models.spec.arrays import Array

_RATE, _PIECE_SECONDS = 24_000, 0.1
_TRANSCRIPTION = "conversation.item.input_audio_transcription"
# The model, the sessions that are asked for, and whether silence ends a turn.
_RUNS = (
    ("moonshine", 10, False),
    ("moonshine", 10, True),
    ("moonshine", 100, False),
    ("whisper", 4, False),
)


class Dictated(NamedTuple):
    """Each word comes with the time at which it arrived, from the start of the clip."""

    words: list[tuple[str, float]]
    seconds_after_commit: float


def report(store: Path, spoken: Spoken, reference: list[list[Any]]) -> None:
    clips = [_pcm(decode_audio(encode_wav(sound, SAMPLE_RATE), _RATE)) for sound, _ in spoken]
    rows = []
    with servers.milliner(store, workers=1) as url:
        for model, asked, by_silence in _RUNS:
            sessions, heard = asyncio.run(_dictate_all(url, model, asked, by_silence, clips))
            delays = [
                one.words[place][1] - end
                for one, theirs in zip(heard, reference, strict=True)
                for place, (_, _, end) in matched([word for word, _ in one.words], theirs)
            ]
            finals = 1000 * np.percentile([one.seconds_after_commit for one in heard], [50, 95])
            texts = (" ".join(word for word, _ in one.words) for one in heard)
            score = word_errors(zip((said for _, said in spoken), texts, strict=True))
            row = [model, f"{sessions} of {asked}", "silence" if by_silence else "commit"]
            row += [f"{delay:.2f}" for delay in np.percentile(delays, [50, 90])]
            rows.append(
                [*row, *(f"{ms:.0f}" for ms in finals), f"{100 * score.word_error_rate:.1f}"]
            )
    header = ["model", "sessions", "turns end by", "word: median s", "p90"]
    print_table([*header, "after commit: median ms", "p95", "word error rate %"], rows)
    print(f"faster-whisper sustains {_peers_sessions(store, spoken[::6]):.2f} sessions.")


async def _dictate_all(
    url: str, model: str, asked: int, by_silence: bool, clips: list[bytes]
) -> tuple[int, list[Dictated]]:
    """Each session takes the next clip, and all keep talking until the last has been heard."""
    heard: dict[int, Dictated] = {}
    numbers = itertools.count()
    settings = {
        "transcription": {"model": model, "language": "en"},
        "turn_detection": {"type": "server_vad"} if by_silence else None,
    }

    async def talk(connection: Any) -> None:
        await connection.session.update(
            session={"type": "transcription", "audio": {"input": settings}}
        )
        while len(heard) < len(clips):
            number = next(numbers)
            heard.setdefault(
                number % len(clips), await _dictate(connection, clips[number % len(clips)])
            )

    async with (
        AsyncOpenAI(base_url=f"{url}/v1", api_key="unused") as client,
        contextlib.AsyncExitStack() as stack,
    ):
        connections = []
        for _ in range(asked):
            with contextlib.suppress(InvalidStatus):
                connections.append(
                    await stack.enter_async_context(client.realtime.connect(model=model))
                )
        await asyncio.gather(*map(talk, connections))
    return len(connections), [heard[number] for number in range(len(clips))]


async def _dictate(connection: Any, clip: bytes) -> Dictated:
    began, step = time.perf_counter(), 2 * int(_RATE * _PIECE_SECONDS)

    async def speak() -> float:
        for start in range(0, len(clip), step):
            piece = clip[start : start + step]
            await asyncio.sleep(began + (start + len(piece)) / 2 / _RATE - time.perf_counter())
            await connection.input_audio_buffer.append(audio=base64.b64encode(piece).decode())
        committed = time.perf_counter()
        await connection.input_audio_buffer.commit()
        # Its answer marks the end of all that belongs to this clip.
        await connection.input_audio_buffer.clear()
        return committed

    speaking, text, completed = asyncio.create_task(speak()), "", 0.0
    arrivals: list[float] = []
    async for event in connection:
        if event.type == "error":
            raise RuntimeError(event.error.message)
        if event.type == f"{_TRANSCRIPTION}.delta":
            text += event.delta
            arrivals += [time.perf_counter() - began] * (len(text.split()) - len(arrivals))
        elif event.type == f"{_TRANSCRIPTION}.completed":
            text, completed = f"{text} ", time.perf_counter()
        elif event.type == "input_audio_buffer.cleared":
            break
    return Dictated(list(zip(text.split(), arrivals, strict=True)), completed - await speaking)


def _peers_sessions(store: Path, spoken: Spoken) -> float:
    """The seconds of speech that it gets through in a second, on the windows that ours reads."""
    model, windows, recognise = milliner.load("moonshine", store=store), [], Recogniser.recognise

    def note(
        self: Recogniser, sound: Array, choose: Any, settled: Any, *rest: Any, **more: Any
    ) -> Any:
        windows.append((sound, self.vocabulary.text(settled).strip()))
        return recognise(self, sound, choose, settled, *rest, **more)

    with mock.patch.object(Recogniser, "recognise", note):
        for sound, _ in spoken:
            pieces = np.array_split(sound, round(len(sound) / SAMPLE_RATE / _PIECE_SECONDS))
            model.listen(map(_pcm, pieces), SAMPLE_RATE)
    return sum(len(sound) for sound, _ in spoken) / SAMPLE_RATE / servers.timed_words(windows)[1]


def _pcm(sound: Array) -> bytes:
    return np.rint(sound * 32767).astype("<i2").tobytes()
