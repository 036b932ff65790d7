from argparse import ArgumentParser, Namespace
from pathlib import Path

from milliner.commands import Result, add_model_arguments
from milliner_models.errors import InvalidInput

_FILES = {"onnx": "model.onnx", "json": "model.json", "html": "report.html"}
_FORMATS = [*_FILES, "txt"]


def add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        help="html is the report and txt a drawing of a single tree (default: the file's ending)",
    )
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def run(arguments: Namespace) -> Result:
    from milliner_models.store import Store
    from milliner_models.system.atomic_write import atomic_write

    format = arguments.format or arguments.output.suffix.removeprefix(".").lower()
    if format not in _FORMATS:
        raise InvalidInput(f"Say what to write with --format: {', '.join(_FORMATS)}.")
    store = Store(arguments.store)
    manifest = store.manifest(arguments.name, arguments.version)
    if format == "txt":
        from milliner_models.runtimes.described import load_description
        from milliner_models.steps.trees.text import draw_tree

        content = f"{draw_tree(load_description(store, manifest))}\n".encode()
    else:
        content = store.read(manifest, _FILES[format])
    with atomic_write(arguments.output) as draft:
        draft.write_bytes(content)
    file = str(arguments.output)
    return Result(
        {"name": manifest.name, "version": manifest.version, "file": file, "bytes": len(content)},
        f"Wrote {file}: {manifest.name} version {manifest.version}, {len(content):,} bytes.",
    )
