"""Which model transcribes when the caller names none."""

from collections.abc import Collection

from milliner_models.errors import InvalidInput, NotFound
from milliner_models.store import Store

USUAL_NAME = "speech"
_IMPORT = f"`milliner import hf:onnx-community/moonshine-base-ONNX --name {USUAL_NAME}`"


def speech_models(store: Store) -> list[str]:
    return [
        name for name in store.names() if (live := store.live(name)) and live.runtime == "speech"
    ]


def default_speech_model(names: Collection[str]) -> str:
    """Of these speech models, the one called `speech`, or else the only one."""
    if not names:
        raise NotFound(f"There is no speech model. Add one with {_IMPORT}.", code="model_not_found")
    if USUAL_NAME in names:
        return USUAL_NAME
    if len(names) > 1:
        listed = ", ".join(sorted(names))
        raise InvalidInput(f"Name one of the speech models: {listed}.", field="model")
    return min(names)


def voice_model(names: Collection[str]) -> str:
    """The default, for a recording that was given to a model of text, where none can be named."""
    if len(names) == 1 or USUAL_NAME in names:
        return default_speech_model(names)
    problem = (
        f"there are several ({', '.join(sorted(names))}). Call one of them {USUAL_NAME!r}"
        if names
        else f"there is none. Add one with {_IMPORT}"
    )
    raise InvalidInput(f"A recording needs a speech model, and {problem}.", code="no_speech_model")
