"""The files of a pretrained model, on Hugging Face or in a local folder."""

import functools
import os
import re
import threading
from concurrent.futures import Future
from pathlib import Path

from milliner_models.errors import InvalidInput, MillinerError, NotFound

HUB_PREFIX = "hf:"

# The models that Milliner chooses or suggests, so that a push to one changes nobody's results.
PINNED_REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "onnx-community/moonshine-base-ONNX": "b1e9b6aae3c3c7298f10c3798393fdf38e8fbbad",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "openai/whisper-tiny": "169d4a4341b33bc18d8881c4b69c2e104e1cc0af",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}

_COMMIT = re.compile("[0-9a-f]{40}")
# Every kind of model has this file, and it is small.
_CONFIG = "config.json"
_ANSWER_SECONDS = 8


class Unreachable(MillinerError):
    """The hub gave no answer."""

    code = "unreachable"


class ModelSource:
    """A folder, `hf:REPO`, or `hf:REPO@REVISION` with a commit, a branch or a tag."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self._on_hub = self.location.startswith(HUB_PREFIX)
        self._repository, _, self._asked = self.location.removeprefix(HUB_PREFIX).partition("@")

    @property
    def name(self) -> str:
        """The repository, or the folder's name without its path."""
        return HUB_PREFIX + self._repository if self._on_hub else Path(self.location).resolve().name

    @property
    def revision(self) -> str | None:
        """The commit that every file comes from. A folder has none."""
        if not self._on_hub:
            return None
        asked = self._asked or PINNED_REVISIONS.get(self._repository, "main")
        return asked if _COMMIT.fullmatch(asked) else _commit_of(self._repository, asked)

    @property
    def origin(self) -> dict[str, str]:
        """What a manifest records."""
        revision = self.revision
        return {"source": self.name, "revision": revision} if revision else {"source": self.name}

    def path(self, file: str) -> Path:
        """Where this file is on disk, downloading it to the hub's own cache if need be."""
        if revision := self.revision:
            return _download(self._repository, file, revision)
        path = Path(self.location) / file
        if not path.is_file():
            raise NotFound(f"{self.location} has no {file}.")
        return path


@functools.cache
def _commit_of(repository: str, branch: str) -> str:
    """Asked once, so that a push meanwhile cannot part the files from each other or the record."""
    return _download(repository, _CONFIG, branch).parent.name


def _download(repository: str, file: str, revision: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    absent, cached = f"Hugging Face has no {file} for {repository} at {revision}", None
    try:
        cached = hub.try_to_load_from_cache(repository, file, revision=revision)
        if cached is None or not _COMMIT.fullmatch(revision):
            _check_answers(hub.hf_hub_url(repository, _CONFIG, revision=revision))
            return Path(hub.hf_hub_download(repository, file, revision=revision))
    except errors.HFValidationError as error:
        raise InvalidInput(f"{repository!r} is not a repository name like owner/model.") from error
    except Exception as error:
        refusal = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if cached is None:
            if isinstance(refusal, errors.HfHubHTTPError) and refusal.response.status_code < 429:
                raise NotFound(f"{absent} ({refusal.response.status_code}).") from error
            raise Unreachable(
                f"Cannot download {file} of {repository} from Hugging Face "
                f"({type(error).__name__}). Check the network, or give a folder that holds the "
                "model."
            ) from error
    if not isinstance(cached, str):  # The cache also remembers which files are not there.
        raise NotFound(f"{absent}.")
    return Path(cached)


def _check_answers(url: str) -> None:
    """With no network, a download keeps trying for minutes, at each of the hub's addresses."""
    from huggingface_hub import get_hf_file_metadata

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(url))
        except Exception as error:
            answer.set_exception(error)

    # An executor's thread would be waited for at exit.
    threading.Thread(target=ask, daemon=True).start()
    answer.result(_ANSWER_SECONDS)
