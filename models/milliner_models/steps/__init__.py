"""The parts from which predictors are built."""

import functools
import importlib
import pkgutil

from milliner_models.steps.base import StoredStep


@functools.cache
def step_types() -> dict[str, type[StoredStep]]:
    """Every step that a file may name, by its tag."""
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return {str(step.__struct_config__.tag): step for step in StoredStep.__subclasses__()}
