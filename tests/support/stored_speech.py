"""A tiny Whisper with made-up weights, which says two words whatever it hears."""

from unittest.mock import patch

import msgspec
import numpy as np
from safetensors.numpy import save_file

from milliner_models.importers.speech import transformer
from milliner_models.importers.speech.whisper import Whisper
from milliner_models.spec.schema import SpeechInput, Transcription
from milliner_models.store.rollout import release

_WIDTH, _TOKENS, _FRAMES = 8, 300, 250
_STILL, _READS, _END, _ENGLISH, _FRENCH, _START, _TRANSCRIBE, _NO_SPEECH, _NO_TIMES = range(9)
# What it says at each position. Two follow the prompt's own tokens, and are never read.
_SAID = [_FRENCH, _END, _END, _STILL, _READS, _END, _END, _END]


class _SmallWhisper(Whisper):
    def _log_mel(self, audio):
        """One band, since the real transform's kernels alone take 640 kB."""
        frames = self.graph.op("Reshape", audio, np.array([1, 1, -1, 160]))
        return self.graph.op("ReduceMax", frames, np.array([3]), keepdims=0)


@patch.object(transformer, "_CONTROL_TOKENS", 32)
def add_speech(store, name, scratch):
    save_file(_weights(), file := scratch / "model.safetensors")
    model = _SmallWhisper(file, {"decoder_attention_heads": 1})
    generation = {
        "decoder_start_token_id": _START,
        "eos_token_id": _END,
        "lang_to_id": {"<|en|>": _ENGLISH, "<|fr|>": _FRENCH},
        "task_to_id": {"transcribe": _TRANSCRIBE},
        "no_timestamps_token_id": _NO_TIMES,
        "suppress_tokens": [_START],
    }
    settings = model.settings(generation, [b" still", b" reads", *[b""] * (_TOKENS - 2)])
    files = {
        "speech.json": msgspec.json.encode(settings),
        "encoder.onnx": model.encoder(),
        "decoder.onnx": model.decoder(),
    }
    schema = {"input": SpeechInput(settings.language_codes), "output": Transcription()}
    origin = {"source": "made-up-whisper", "family": "whisper"}
    release(store, store.add(name, files, runtime="speech", origin=origin, **schema))


def _weights():
    random, unit = np.random.default_rng(0), np.eye(_WIDTH)
    weights = {
        "encoder.embed_positions.weight": random.normal(size=(_FRAMES, _WIDTH)),
        "decoder.embed_positions.weight": 20 * unit[_SAID + 8 * [_END]],
        "decoder.embed_tokens.weight": 8 * np.eye(_TOKENS, _WIDTH) * (np.arange(_WIDTH) < _START),
    }
    shapes = {"encoder.conv1": (_WIDTH, 1, 3), "encoder.conv2": (_WIDTH, _WIDTH, 3)}
    norms = ["encoder.layer_norm", "decoder.layer_norm"]
    for part, blocks in ("encoder", ["self_attn"]), ("decoder", ["self_attn", "encoder_attn"]):
        layer = f"{part}.layers.0"
        roles = "q", "k", "v", "out"
        matrices = ["fc1", "fc2", *(f"{block}.{role}_proj" for block in blocks for role in roles)]
        shapes |= {f"{layer}.{matrix}": unit.shape for matrix in matrices}
        norms += [f"{layer}.{block}_layer_norm" for block in [*blocks, "final"]]
    weights |= {f"{name}.weight": random.normal(0, 0.1, shape) for name, shape in shapes.items()}
    weights |= {f"{name}.weight": np.ones(_WIDTH) for name in norms}
    weights |= {f"{name}.bias": np.zeros(_WIDTH) for name in [*shapes, *norms]}
    return {f"model.{name}": array.astype(np.float32) for name, array in weights.items()}
