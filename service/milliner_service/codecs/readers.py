"""The readers that a version's codecs share. Each is made through `ModelVersion.prepared`."""

import contextlib
from collections.abc import Sequence

from milliner_models.errors import InvalidInput
from milliner_models.runtimes.sound import Sounds
from milliner_models.spec.batch import Batch
from milliner_models.spec.schema import AudioInput, ImageInput, TableInput
from milliner_service.codecs import json_size
from milliner_service.codecs.scanner import Float64Scanner, Scanner
from milliner_service.core.model_version import ModelVersion


class FileReader:
    """Files -> a picture or sound model's batch."""

    def __init__(self, source: ImageInput | AudioInput, threads: int) -> None:
        from milliner_models.inputs.media import batches

        self._batches, self._source, self._threads = batches, source, threads
        # The first quick file may import or compile something, which the event loop must not.
        self.is_warm = False

    def read(self, files: Sequence[bytes]) -> Batch | Sounds:
        """Recordings may be long, so they are decoded one by one as the model hears them."""
        self.is_warm = self.is_warm or self.scan(files) is not None
        if isinstance(self._source, AudioInput):
            return Sounds(files)
        return self._batches.media_batch(files, self._source, self._threads)

    def scan(self, files: Sequence[bytes]) -> Batch | None:
        """For one file so small and plain that it cannot take long."""
        with contextlib.suppress(InvalidInput):
            if len(files) == 1 and self._batches.is_quick(files[0], self._source):
                return self._batches.media_batch(files, self._source)
        return None


def make_scanner(model: ModelVersion) -> Scanner:
    table, max_rows = model.manifest.input, model.options.max_rows
    assert isinstance(table, TableInput)
    if table.dtype != "float32":
        return Float64Scanner(table, max_rows)
    if model.is_provisional:
        return Scanner(table, max_rows)
    from milliner_service.codecs.fast_json.scanner import KernelScanner

    scanner = KernelScanner(table, max_rows)
    json_size.load_kernel()
    return scanner


def make_file_reader(model: ModelVersion) -> FileReader:
    assert isinstance(model.manifest.input, ImageInput | AudioInput)
    return FileReader(model.manifest.input, model.options.threads)
