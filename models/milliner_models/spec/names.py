"""What a model, a label or a stored file may be called."""

import re

from milliner_models.errors import InvalidInput

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,99}")


def check_name(name: str, what: str = "model name") -> str:
    """Names become paths, URLs and metric labels, so only plain ones are allowed."""
    if not NAME.fullmatch(name):
        raise InvalidInput(
            f"{name[:120]!r} is not a valid {what}: use up to 100 ASCII letters, digits, '-', '_' "
            "and '.', starting with a letter or digit.",
            code="invalid_name",
        )
    return name
