"""The JSON of replies."""

import orjson


def write_json(content: object) -> bytes:
    """Strict JSON, with null for NaN and infinity. `content` may hold C-ordered NumPy arrays."""
    return orjson.dumps(content, None, orjson.OPT_SERIALIZE_NUMPY)
