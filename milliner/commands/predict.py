import io
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from milliner.commands import Result, add_model_arguments
from milliner.terminal import printable, say
from milliner_models.errors import InvalidInput
from milliner_models.system.garbage_collection import lasting_imports

if TYPE_CHECKING:
    from milliner.batch_predict.run import BatchJob
    from milliner.batch_predict.sources import Predictor

_OTHER_FORMATS = (".gz", ".zip", ".tsv", ".xls", ".xlsx", ".parquet", ".json", ".jsonl")


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "data",
        help="a table, or a folder or quoted pattern of its parts; a picture, a recording "
        "or a folder or table of them; - is standard input",
    )
    add("-o", "--output", type=Path, metavar="OUT.csv", help="default: standard output")
    add("--keep", nargs="+", action="extend", default=[], metavar="COL", help="columns to copy")
    # Each option that adds to the answers appends its key in `EXTRAS`.
    parser.set_defaults(extras=[])
    for flag, key, about in (
        ("--intervals", "intervals", "`low` and `high`, the ends of a regression's 90%% interval"),
        ("--explain", "explanations", "`base`, and each column's contribution to the answer"),
        ("--windows", "windows", "for recordings: a line for each window, with its times"),
        ("--unfamiliar", "unfamiliarity", "a column: whether a row gets unfamiliar_input"),
    ):
        add(flag, dest="extras", action="append_const", const=key, help=about)
    add("--files", metavar="COL", help="the column that names pictures or recordings")
    add("--encoding", help="the text's encoding, if not UTF-8, UTF-16 or Windows-1252")
    add("--language", help="of recordings for a model of text, such as en (default: detected)")
    add("--api-key", help="the key for --url (default: MILLINER_API_KEY)")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--url", help="ask this server instead of the store")
    where("--engine", choices=["native", "onnx"], help="default: the faster for this model")


def run(arguments: Namespace) -> Result:
    with lasting_imports():
        from milliner.batch_predict.run import BatchJob
        from milliner_models.columns.table import counted
        from milliner_models.system.atomic_write import atomic_write

    output = None if arguments.output == Path("-") else arguments.output
    if output:
        _check_output(output, Path(arguments.data))
    predictor = _predictor(arguments)
    keep = list(dict.fromkeys(arguments.keep))
    job = BatchJob(
        predictor, arguments.data, keep, arguments.encoding, arguments.language, arguments.files
    )
    result: dict[str, object] = {}
    if output:
        with atomic_write(output) as draft, draft.open("wb") as file:
            file.writelines(_csv(job))
        result = {"file": str(output)}
    elif arguments.json:
        result = _answers(job)
    else:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        texts = (piece.decode() for piece in _csv(job))
        sys.stdout.writelines(map(printable, texts) if sys.stdout.isatty() else texts)
        sys.stdout.flush()
    for note in (*job.notes, *job.warnings):
        say(str(note))
    model, version, rows = predictor.name, predictor.version, job.rows
    return Result(
        {"model": model, "version": version, "rows": rows, **result, "warnings": job.warnings},
        output and f"Wrote {output}: {counted(rows, 'row')} from {model} version {version}.",
    )


def _check_output(output: Path, data: Path) -> None:
    from milliner_models.inputs.files.parts import is_media_folder, table_parts

    if output.suffix.lower() in _OTHER_FORMATS:
        raise InvalidInput(
            f"Predictions are written as CSV: name the file .csv, not {output.suffix}."
        )
    if not output.is_file():
        return
    inputs = [data] if is_media_folder(data) else table_parts(data).values() or [data]
    if any(file.is_file() and output.samefile(file) for file in inputs):
        raise InvalidInput(f"{output} is the input, which the predictions would replace.")


def _predictor(arguments: Namespace) -> "Predictor":
    from milliner.batch_predict.sources import ServerPredictor, StorePredictor

    extras = list(dict.fromkeys(arguments.extras))
    if arguments.url:
        key = arguments.api_key or os.environ.get("MILLINER_API_KEY")
        return ServerPredictor(arguments.url, key, arguments.name, arguments.version, extras)
    return StorePredictor(
        arguments.store, arguments.name, arguments.version, arguments.engine, extras
    )


def _csv(job: "BatchJob") -> Iterator[bytes]:
    from milliner.batch_predict.answers import answer_columns, by_window
    from milliner.batch_predict.safe_csv import csv_bytes

    for number, chunk in enumerate(job):
        carried, answered = by_window(*chunk, job.predictor)
        answers = answer_columns(answered, job.predictor)
        if taken := {column.name for column in carried} & {column.name for column in answers}:
            raise InvalidInput(f"--keep {min(taken)!r}: the output has a column of that name.")
        yield csv_bytes([*carried, *answers], header=number == 0)


def _answers(job: "BatchJob") -> dict[str, object]:
    """In the form of a server's reply, with the carried columns."""
    from milliner.batch_predict.answers import as_reply

    pieces = list(job)
    answers = as_reply([piece.answers for piece in pieces], job.predictor)
    if pieces[0].carried:
        answers["kept"] = {
            parts[0].name: [cell for part in parts for cell in part.to_list()]
            for parts in zip(*(piece.carried for piece in pieces), strict=True)
        }
    return answers
