"""OpenAI's Whisper, from the safetensors file that transformers writes."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from milliner_models.importers.speech.transformer import SHARED_NAMES, Transformer
from milliner_models.importers.transformer.layers import renamed
from milliner_models.runtimes.speech.settings import SAMPLE_RATE, SpeechSettings, Window
from milliner_models.spec.arrays import Array
from milliner_models.spec.onnx_graph import Value

_WINDOW, _HOP = 400, 160

_NAMES = {
    "model.": "",
    "self_attn_layer_norm": "self.norm",
    "encoder_attn_layer_norm": "cross.norm",
    "final_layer_norm": "feed.norm",
    "layer_norm": "norm",
    "out_proj": "out",
    **SHARED_NAMES,
}


class Whisper(Transformer):
    def __init__(self, file: Path, config: dict[str, Any]) -> None:
        weights = {}
        for name, array in load_file(file).items():
            is_matrix = array.ndim == 2 and "embed" not in name
            weights[renamed(name, _NAMES)] = np.asarray(array.T if is_matrix else array, np.float32)
        super().__init__(weights, config["decoder_attention_heads"])

    def settings(self, generation: dict[str, Any], vocabulary: list[bytes]) -> SpeechSettings:
        languages = generation.get("lang_to_id") or {}
        task = [generation["task_to_id"]["transcribe"]] if languages else []
        no_timestamps = generation["no_timestamps_token_id"]
        frames = len(self.weights["encoder.embed_positions.weight"])
        return SpeechSettings(
            start=generation["decoder_start_token_id"],
            end=generation["eos_token_id"],
            languages={tag.strip("<|>"): token for tag, token in sorted(languages.items())},
            prompt=(*task, no_timestamps + 1),
            no_speech=no_timestamps - 1,
            suppressed=tuple(generation.get("suppress_tokens") or ()),
            max_tokens=len(self.weights["decoder.embed_positions.weight"]),
            window=Window(frames, 2 * _HOP, first_timestamp=no_timestamps + 1),
            vocabulary=vocabulary,
        )

    def frames(self, audio: Value) -> Value:
        x = self.activation(self.convolve(self._log_mel(audio), "encoder.conv1", 1, 1), "encoder")
        return self.activation(self.convolve_in_int8(x, "encoder.conv2", 2, 1), "encoder")

    def has_outliers(self, layer: str) -> bool:
        # Models wider than small's 768 have not been measured, so they take the safe way.
        return self.width > 768 or layer.endswith((".conv2", ".feed.down"))

    def frame_positions(self, frames: Value) -> Value:
        return self.graph.input("frame_positions", np.int64, [1, "frames"])

    def frame_bias(self, positions: Value) -> Value:
        graph = self.graph
        bias = graph.input("frame_bias", np.float32, ["frames"])
        queries = graph.op("Shape", graph.op("Unsqueeze", positions, np.array([0, 3])))
        return graph.op("Expand", bias, queries)

    def add_positions(self, x: Value, part: str, positions: Value) -> Value:
        table = self.weights[f"{part}.embed_positions.weight"]
        return self.graph.op("Add", x, self.graph.op("Gather", table, positions))

    def _log_mel(self, audio: Value) -> Value:
        """[1, samples] -> [1, bands, samples / hop]. A convolution outruns onnxruntime's STFT."""
        graph, bands = self.graph, self.weights["encoder.conv1.weight"].shape[1]
        waves = np.fft.rfft(np.diag(np.hanning(_WINDOW + 1)[:-1])).T
        kernels = np.vstack([waves.real, waves.imag], dtype=np.float32)[:, None]
        margins = np.array([0, _WINDOW // 2, 0, _WINDOW // 2 - _HOP])
        x = graph.op("Unsqueeze", graph.op("Pad", audio, margins, mode="reflect"), np.array([1]))
        x = graph.op("Conv", x, kernels, strides=[_HOP])
        x = graph.op("MatMul", np.tile(_mel_filters(bands), 2), graph.op("Mul", x, x))
        x = graph.op("Div", graph.op("Log", graph.op("Max", x, 1e-10)), np.log(10))
        x = graph.op("Max", x, graph.op("Sub", graph.op("ReduceMax", x), 8))
        return graph.op("Div", graph.op("Add", x, 4), 4)


def _mel_filters(bands: int) -> Array:
    """Slaney's triangles of equal area: evenly spaced to 1 kHz (15 mels), and in ratio above it."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(SAMPLE_RATE / 2000) / step, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(_WINDOW, 1 / SAMPLE_RATE)
    triangles = [np.interp(hertz, corners[band : band + 3], [0, 1, 0]) for band in range(bands)]
    return np.array(triangles * (2 / (corners[2:] - corners[:-2]))[:, None], np.float32)
