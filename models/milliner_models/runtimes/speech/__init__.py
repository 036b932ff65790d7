"""Recordings -> text, with a pretrained encoder and decoder on onnxruntime."""

from milliner_models.runtimes.speech.model import SpeechModel, load_speech
from milliner_models.runtimes.speech.transcript import Segment, Transcript

__all__ = ["Segment", "SpeechModel", "Transcript", "load_speech"]
