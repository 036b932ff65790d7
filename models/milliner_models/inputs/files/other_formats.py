"""Files that are often given as tables and are not read, known by their first bytes."""

import re

from milliner_models.errors import InvalidInput
from milliner_models.inputs.media.signatures import PICTURES, RECORDING

_UNPACK, _EXPORT = "Unpack it, or pack it with gzip.", "Save the table as CSV or Parquet."
_FORMATS = [
    (rb"BZh[1-9]1AY&SY", "packed with bzip2", _UNPACK),
    (rb"\xfd7zXZ", "packed with xz", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "packed with Zstandard (zstd)", _UNPACK),
    (rb"\x04\x22\x4d\x18", "packed with LZ4", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb".{256}\0ustar", "a tar archive", "Unpack it."),
    (rb"SQLite format 3\0", "a SQLite database", _EXPORT),
    (rb".{8}DUCK.\0", "a DuckDB database", _EXPORT),
    (rb"\0\x01\0\0Standard (Jet|ACE)", "an Access database", _EXPORT),
    (rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff", "Feather (Arrow IPC)", _EXPORT),
    (rb"ORC.{0,40}[\0-\x08]", "ORC", _EXPORT),
    (rb"Obj\x01", "Avro", _EXPORT),
    (rb"PARE.{0,40}[\0-\x08]", "encrypted Parquet", "Save it without encryption."),
    (rb"\x89HDF", "HDF5", _EXPORT),
    (rb"\x93NUMPY", "a NumPy array (.npy)", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"\$FL[23]@", "an SPSS file", _EXPORT),
    (rb"<stata_dta>|[\x71-\x73][\x01\x02]\x01\0", "a Stata file", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _EXPORT),
    (rb"(RDX[23]\n)?X\n\0\0\0", "R data", _EXPORT),
    (rb"%PDF-", "a PDF document", _EXPORT),
    (b"|".join(PICTURES.values()), "a picture", "Give a table, or a folder of pictures."),
    (RECORDING, "a recording", "Give a table, or a folder of recordings."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the data with `git lfs pull`."),
    (rb"(?i)(\s*%[^\n]*\n)*+\s*@relation\s", "ARFF", _EXPORT),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|meta|table)\b", "HTML", _EXPORT),
    (rb"(\xef\xbb\xbf)?\s*<\?xml", "XML", _EXPORT),
]


def refuse_other_format(head: bytes) -> None:
    start = head[:4096]
    for pattern, name, advice in _FORMATS:
        if re.match(pattern, start, re.DOTALL):
            raise InvalidInput(
                f"The file is {name}, which Milliner does not read as a table. {advice}",
                code="unreadable_table",
            )
