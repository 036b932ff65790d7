"""Observers, which see each answered request's version, input and answer together."""

from collections.abc import Callable
from typing import TypeAlias

from milliner_models.runtimes.runtime import Decoded
from milliner_models.spec.batch import Outputs
from milliner_service.core.context import RequestContext
from milliner_service.core.model_version import ModelVersion
from milliner_service.telemetry.metrics import Metrics

# It is called on the event loop just before the reply is sent, so it must be quick. The reply is
# already written by then, and is sent whatever the observer raises.
Observer: TypeAlias = Callable[[RequestContext, ModelVersion, Decoded, Outputs], None]
# One that only sums. It may be given several requests as one, with their number, which is quicker.
Counter: TypeAlias = Callable[[int, ModelVersion, Decoded, Outputs], None]


def warning_counter(metrics: Metrics) -> Counter:
    def count(_: int, model: ModelVersion, examples: Decoded, __: Outputs) -> None:
        for warning in examples.warnings:
            metrics.count_warning(model.name, model.version_text, warning.code)

    return count
