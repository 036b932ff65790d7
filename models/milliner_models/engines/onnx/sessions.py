"""Opens ONNX files in onnxruntime."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from milliner_models.errors import DamagedModel

_LARGE_BYTES = 8 << 20
_DESCRIPTORS = Path("/proc/self/fd")


def open_session(model: bytes, threads: int) -> Any:
    """An `InferenceSession`. Make it after any fork: its threads do not survive one."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # in case the caller had imported it already
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A memory plan is kept for every input shape, and requests come in any number of shapes.
    options.enable_mem_pattern = False
    # Idle threads that spin take the core from other models and from the server's front.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A model could otherwise name any file under the working directory as its weights.
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", os.devnull
    )
    try:
        # With the fallback on, a failure is printed to standard output and tried again.
        with _path_or_bytes(model) as source:
            return onnxruntime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"], enable_fallback=False
            )
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise DamagedModel(f"onnxruntime cannot open the model: {error}") from error


@contextlib.contextmanager
def _path_or_bytes(model: bytes) -> Iterator[Path | bytes]:
    """A session keeps the bytes that it is given for ever, so a large model goes by a path."""
    if len(model) < _LARGE_BYTES or not (hasattr(os, "memfd_create") and _DESCRIPTORS.is_dir()):
        yield model
        return
    with os.fdopen(os.memfd_create("model"), "wb") as file:
        file.write(model)
        file.flush()
        yield _DESCRIPTORS / str(file.fileno())
