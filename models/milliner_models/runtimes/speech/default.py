"""Which model transcribes when the caller names none."""

from collections.abc import Collection

from milliner_models.errors import InvalidInput, NotFound

USUAL_NAME = "speech"


def default_speech_model(names: Collection[str]) -> str:
    """Of these speech models, the one called `speech`, or else the only one."""
    if not names:
        raise NotFound(
            "There is no speech model. Add one with "
            f"`milliner import hf:onnx-community/moonshine-base-ONNX --name {USUAL_NAME}`.",
            code="model_not_found",
        )
    if USUAL_NAME in names:
        return USUAL_NAME
    if len(names) > 1:
        listed = ", ".join(sorted(names))
        raise InvalidInput(f"Name one of the speech models: {listed}.", field="model")
    return min(names)
