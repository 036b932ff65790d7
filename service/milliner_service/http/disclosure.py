"""What a caller may see of a version whose values were never counted.

Such a version was imported or stored by 0.2.0, and its schema and its files may hold values that
only one training row had.
"""

from msgspec import structs

from milliner_models.columns.registry import type_of
from milliner_models.spec.schema import TableInput, Tensors
from milliner_models.store import Manifest
from milliner_service.errors import Forbidden
from milliner_service.http.views import current_request, current_service


def as_shown(manifest: Manifest) -> Manifest:
    source = manifest.input
    if not isinstance(source, TableInput) or source.screened or _is_trusted():
        return manifest
    columns = tuple(type_of(column).withheld() for column in source.columns)
    return structs.replace(manifest, input=TableInput(columns))


def check_download(manifest: Manifest) -> None:
    """What an imported ONNX file lists is not known."""
    source = manifest.input
    lists_values = isinstance(source, TableInput) and not source.screened and any(source.levels)
    if (lists_values or isinstance(source, Tensors)) and not _is_trusted():
        raise Forbidden(
            f"{manifest.name} version {manifest.version} was imported or stored by an earlier "
            "release, so its files may hold values that only a few training rows had. Retrain "
            "it, or serve with keys and use one with the download scope.",
            code="values_withheld",
        )


def _is_trusted() -> bool:
    """Whether the owner has let this caller have the files, or is calling from this machine."""
    service = current_service()
    if service.plane.auth.is_keyless:
        return not service.settings.no_auth
    return "download" in current_request().key.scopes
