"""The files of a pretrained model, on Hugging Face or in a local folder."""

import os
from pathlib import Path

from milliner_models.errors import InvalidInput, MillinerError, NotFound

HUB_PREFIX = "hf:"


class Unreachable(MillinerError):
    """The hub gave no answer."""

    code = "unreachable"


class ModelSource:
    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)

    @property
    def name(self) -> str:
        """What a manifest records: the repository, or the folder's name without its path."""
        on_hub = self.location.startswith(HUB_PREFIX)
        return self.location if on_hub else Path(self.location).resolve().name

    def path(self, file: str) -> Path:
        """Where this file is on disk, downloading it to the hub's own cache if need be."""
        if self.location.startswith(HUB_PREFIX):
            return _download(self.location.removeprefix(HUB_PREFIX), file)
        path = Path(self.location) / file
        if not path.is_file():
            raise NotFound(f"{self.location} has no {file}.")
        return path


def _download(repository: str, file: str) -> Path:
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(repository, file))
    except errors.HFValidationError as error:
        raise InvalidInput(f"{repository!r} is not a repository name like owner/model.") from error
    except Exception as error:
        refusal = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if isinstance(refusal, errors.HfHubHTTPError) and refusal.response.status_code < 429:
            status = refusal.response.status_code
            raise NotFound(f"Hugging Face has no {file} for {repository} ({status}).") from error
        raise Unreachable(
            f"Cannot download {file} of {repository} from Hugging Face "
            f"({type(error).__name__}). Check the network, or give a folder that holds the model."
        ) from error
