"""The files in a body, as a form or as base64."""

import binascii
import io
import re
import string
from typing import Any, TypeAlias, cast

from werkzeug.datastructures import MultiDict
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.formparser import FormDataParser
from werkzeug.http import parse_options_header

from milliner_models.errors import InvalidInput, TooLarge
from milliner_models.spec.hints import Hints, make_hints
from milliner_models.system.memory import reserve
from milliner_service.codecs.json_parsing import parse_json
from milliner_service.codecs.v1.instances import instances_in
from milliner_service.settings import MAX_FILES

Fields: TypeAlias = "MultiDict[str, str]"

# What browsers put before the base64.
_DATA_URL = re.compile(r"\Adata:[^,]{0,200};base64,")
_ENCODED_FIRST = re.compile(rb'"instances"\s*:\s*\[\s*\{\s*("[^"]*"\s*:\s*\{\s*)?"b64"\s*:')
_MOST_PARTS, _MOST_FIELD_BYTES = 4 * MAX_FILES, 500_000
_DIGITS_AT_ONCE = 1 << 19
_USUAL, _SPACE = bytes.maketrans(b"-_", b"+/"), string.whitespace.encode()


def read_form(body: bytes, content_type: str) -> tuple[Fields, list[bytes]]:
    """A multipart form's plain fields, and the files in its field `file`."""
    reserve(len(body) + len(body) // 4, "the files of its form")
    # By default, a large file would be written to disk.
    parser = FormDataParser(
        lambda **_: io.BytesIO(),  # type: ignore[arg-type]
        _MOST_FIELD_BYTES,
        max_form_parts=_MOST_PARTS,
    )
    mimetype, options = parse_options_header(content_type)
    try:
        _, fields, files = parser.parse(io.BytesIO(body), mimetype.lower(), len(body), options)
    except RequestEntityTooLarge:
        raise TooLarge(
            f"The form passes the limit of {_MOST_PARTS} parts, or of {_MOST_FIELD_BYTES:,} bytes "
            "in a field that is not a file."
        ) from None
    if len(found := files.getlist("file")) > MAX_FILES:
        raise TooLarge(f"The request has {len(found):,} files; the limit is {MAX_FILES}.")
    return fields, [cast(io.BytesIO, file.stream).getvalue() for file in found]


def hints_in(*sources: Fields) -> Hints:
    """From a URL's query or a form, under our names or OpenAI's. The first to give each counts."""

    def values(*names: str) -> list[str]:
        keys = [key for name in names for key in (name, f"{name}[]")]
        given = ([text for key in keys for text in source.getlist(key)] for source in sources)
        return next(filter(any, given), [])

    languages, terms = values("language", "languages"), values("terms", "keywords")
    return make_hints(languages, terms, "\n".join(values("prompt")))


def has_encoded_files(body: bytes) -> bool:
    """Whether the first instance of this JSON is a file, as against a row."""
    return bool(_ENCODED_FIRST.search(body, 0, 4096))


def encoded_files(body: bytes) -> list[bytes]:
    instances = instances_in(parse_json(body), MAX_FILES)
    return [_decoded(instance, row) for row, instance in enumerate(instances)]


def _from_base64(text: str) -> bytes:
    """In either alphabet, with any white space and padding. In pieces, since this keeps the GIL."""
    prefix, file, digits = _DATA_URL.match(text), io.BytesIO(), b""
    for start in range(prefix.end() if prefix else 0, len(text), _DIGITS_AT_ONCE):
        digits += text[start : start + _DIGITS_AT_ONCE].encode("ascii").translate(_USUAL, _SPACE)
        unpadded = digits.rstrip(b"=")
        if b"=" in unpadded:
            raise ValueError("There is padding before the end.")
        whole = len(unpadded) // 4 * 4
        file.write(binascii.a2b_base64(unpadded[:whole], strict_mode=True))
        digits = digits[whole : len(unpadded) + 1]
    if last := digits.rstrip(b"="):
        file.write(binascii.a2b_base64(last.ljust(4, b"="), strict_mode=True))
    return file.getvalue()


def _decoded(instance: Any, row: int) -> bytes:
    """`{"b64": ...}`, or that under any one key, as TensorFlow Serving's examples have it."""
    if isinstance(instance, dict) and len(instance) == 1 and "b64" not in instance:
        (instance,) = instance.values()
    text = instance.get("b64") if isinstance(instance, dict) else None
    if not isinstance(text, str):
        message = f'Row {row} must be a file, given as {{"b64": "..."}}.'
        raise InvalidInput(message, code="invalid_row", row=row)
    try:
        return _from_base64(text)
    except ValueError:
        message = f"Row {row}, field 'b64': the text is not base64."
        raise InvalidInput(message, code="invalid_value", row=row, field="b64") from None
