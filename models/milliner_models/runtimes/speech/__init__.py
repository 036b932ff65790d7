"""Recordings -> text, with a pretrained encoder and decoder on onnxruntime."""

from milliner_models.runtimes.speech.model import Recordings, SpeechModel, load_speech
from milliner_models.runtimes.speech.transcript import Segment, Transcript, Word

__all__ = ["Recordings", "Segment", "SpeechModel", "Transcript", "Word", "load_speech"]
