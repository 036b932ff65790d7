"""An exported model on onnxruntime, as a team would call it without Milliner. It checks nothing."""

import json
import operator
from typing import Any

import numpy as np
import onnxruntime

_TYPES = {"numbers": np.float32, "categories": object}


class ByHand:
    def __init__(self, path: str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(path, options)
        about = self._session.get_modelmeta().custom_metadata_map
        columns = {tensor: json.loads(about[f"milliner.{tensor}"]) for tensor in _TYPES}
        self.columns = {tensor: names for tensor, names in columns.items() if names}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def from_tensors(self, tensors: dict[str, Any]) -> dict[str, Any]:
        return dict(zip(self._outputs, self._session.run(None, tensors), strict=True))

    def from_dicts(self, rows: list[dict[str, Any]]) -> dict[str, Any]:
        return self.from_tensors(
            {
                tensor: np.array(list(map(operator.itemgetter(*names), rows)), _TYPES[tensor])
                for tensor, names in self.columns.items()
            }
        )

    def tensors_of(self, frame: Any) -> dict[str, Any]:
        """Of a pandas or a Polars frame."""
        return {
            tensor: np.ascontiguousarray(frame[names].to_numpy(), _TYPES[tensor])
            for tensor, names in self.columns.items()
        }
