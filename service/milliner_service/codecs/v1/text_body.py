"""A `text/plain` body -> the batch of a model whose only column is a text."""

import re

from milliner_models.errors import InvalidInput
from milliner_models.inputs.rows import RowDecoder
from milliner_models.spec.batch import Batch
from milliner_models.system.memory import reserve

_PLAIN_TYPE = re.compile(rb"\s*text/plain\s*(;|$)", re.IGNORECASE)
# Browsers call any string plain text, and so do many clients for a CSV file.
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s{0,4096}(?:\{\s{0,4096}"|\[\s{0,4096}["\[{])')
_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?([^\r\n]{1,4096})[\r\n]+[^\r\n]")
_SEPARATOR = re.compile(r"[,;\t|]")


class TextReader:
    def __init__(self, rows: RowDecoder) -> None:
        self._rows = rows

    def takes(self, body: bytes, content_type: bytes) -> bool:
        """Unless the body starts as JSON does, or with a header that names the column."""
        if not _PLAIN_TYPE.match(content_type) or _JSON_START.match(body):
            return False
        first = _FIRST_LINE.match(body)
        names = _SEPARATOR.split(first[1].decode(errors="replace")) if first else ()
        return all(self._rows.names.find(name.strip('" ')) is None for name in names)

    def read(self, body: bytes) -> Batch:
        return self._rows.decode([utf8_text(body)])


def utf8_text(body: bytes) -> str:
    """A guess at another encoding could garble a text, and a reply could not say so."""
    reserve(len(body) * (2 if body.isascii() else 8), "its text")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"The body is not UTF-8 text: see the byte {error.object[error.start]:#04x}"
        raise InvalidInput(f"{message} on line {line}.", code="invalid_body") from None
