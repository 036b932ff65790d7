"""What to train: the same options from the command line, from Python and from a job file."""

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

import msgspec
import numpy as np
from msgspec import Meta

from milliner_models.errors import InvalidInput, suggestion
from milliner_models.spec.names import check_name
from milliner_models.spec.schema import ColumnTypeName, Label, Task

DEFAULT_BUDGET = 60.0
# As `start_from`, it leaves a table's text to n-grams.
NO_ENCODER = "none"

MetricName: TypeAlias = Literal["log_loss", "auc", "f1", "rmse", "mae"]
# In a retrain, "none" lifts a constraint of live's.
Direction: TypeAlias = Literal["up", "down", "none"]


class Options(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """docs/training.md says what each one means."""

    name: str
    target: str | list[str] = []
    model: str = "auto"
    task: Task | None = None
    settings: dict[str, Any] = {}
    budget: Annotated[float, Meta(gt=0)] | None = None
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0

    drop: list[str] = []
    types: dict[str, ColumnTypeName] = {}
    optional: list[str] = []
    encoding: str | None = None
    timezone: str | None = None
    new_schema: bool = False
    group: str | None = None
    time: str | None = None
    weight: str | None = None
    monotone: dict[str, Direction] = {}
    degree: Annotated[int, Meta(ge=1, le=10)] = 1
    select: Annotated[int, Meta(ge=1)] | None = None

    feedback: bool = False
    journal: str | None = None

    files: str | None = None
    start_from: str | None = None
    augment: bool = True

    metric: MetricName | None = None
    positive: Label | None = None
    threshold: Annotated[float, Meta(gt=0, lt=1)] | None = None
    baseline: Annotated[float, Meta(ge=0)] | None = None
    promote: bool = True

    # Not an option: the columns that only live's recipe names, which the new data may lack.
    inherited_columns: list[str] = []

    def __post_init__(self) -> None:
        check_name(self.name)

    @property
    def targets(self) -> list[str]:
        return [self.target] if isinstance(self.target, str) else self.target


KEYS = tuple(key for key in Options.__struct_fields__ if key != "inherited_columns")


def checked(given: Mapping[str, Any]) -> dict[str, Any]:
    """The given options as plain values. One that is given as its default is still among them."""
    for key in given:
        if key not in KEYS:
            raise InvalidInput(f"There is no training option {key!r}.{suggestion(key, KEYS)}")
    check_name(str(given.get("name", "")))
    plain = _plain(given)
    plain |= {key: [plain[key]] for key in ("drop", "optional") if isinstance(plain.get(key), str)}
    if plain.get("select") == "all":
        plain["select"] = None
    try:
        options = msgspec.convert(plain, Options)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        raise InvalidInput(f"A training option is not valid: {problem}.") from error
    return {key: getattr(options, key) for key in given}


def _plain(value: Any) -> Any:
    """Paths, NumPy's numbers and pandas' column names, as Python's own."""
    if isinstance(value, Mapping):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return np.asarray(value).tolist() if hasattr(value, "tolist") else value
