"""Models downloaded to this device, to answer from while the server is out of reach."""

import hashlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json, structs

from milliner_models.errors import DamagedModel, InvalidInput
from milliner_models.spec.predictions import Predictions
from milliner_models.system.atomic_write import atomic_write
from milliner_models.system.cores import usable_cores

if TYPE_CHECKING:
    from milliner_models.runtimes.described import DescribedModel


class Receipt(Struct, frozen=True):
    version: int
    etag: str
    sha256: str


class Copy:
    """A model's file, named by its checksum, and a receipt that is replaced last."""

    def __init__(self, folder: Path, name: str, suffix: str) -> None:
        self._folder, self._name, self._suffix = folder, name, suffix
        self._receipt = folder / f"{suffix}.receipt"
        self._loaded: tuple[Receipt, DescribedModel] | None = None

    def path(self, receipt: Receipt) -> Path:
        return self._folder / f"{receipt.sha256}.{self._suffix}"

    def intact(self) -> Receipt | None:
        """The receipt, if there is a copy and it still has its checksum."""
        try:
            receipt = json.decode(self._receipt.read_bytes(), type=Receipt)
            return receipt if _sha256(self.path(receipt).read_bytes()) == receipt.sha256 else None
        except (OSError, ValueError):
            return None

    def keep(self, receipt: Receipt, content: bytes) -> Path:
        if _sha256(content) != receipt.sha256:
            raise DamagedModel(f"The download of {self._name} does not match its checksum.")
        self._folder.mkdir(parents=True, exist_ok=True)
        for path, data in ((self.path(receipt), content), (self._receipt, json.encode(receipt))):
            with atomic_write(path) as draft:
                draft.write_bytes(data)
        for old in set(self._folder.glob(f"{'?' * 64}.{self._suffix}")) - {self.path(receipt)}:
            old.unlink(missing_ok=True)
        self._loaded = None
        return self.path(receipt)

    def predict(self, examples: Any, windows: bool = False) -> Predictions | None:
        from milliner_models.runtimes.described import read_model

        if self._loaded is None:
            if (receipt := self.intact()) is None:
                return None
            self._loaded = receipt, read_model(self.path(receipt), None, usable_cores())
        receipt, model = self._loaded
        try:
            answer = model.predict(examples, windows=windows)
        except InvalidInput as error:
            if error.code == "no_speech_model":  # only the server can hear a recording
                return None
            raise
        return structs.replace(answer, model=self._name, version=receipt.version, offline=True)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
