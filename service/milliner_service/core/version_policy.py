"""From the versions that the store wants and those that are loaded to the next step."""

from collections.abc import Mapping, Set
from typing import NamedTuple

from milliner_models.store.records import LIVE, Canary, Labels


class Plan(NamedTuple):
    """What to serve now, and the version to load before asking again."""

    labels: dict[str, int]
    canaries: dict[str, Canary]
    load: int | None
    shadow: int | None = None


def plan(wanted: Labels, serving: Mapping[str, int], loaded: Set[int], broken: Set[int]) -> Plan:
    """A label keeps its version until a better one is loaded.

    A server that starts while live is broken falls back on the versions that were live before.
    """
    labels, missing = {}, []
    for label in sorted(wanted.labels, key=lambda label: label != LIVE):
        choices = [wanted.labels[label], *([serving[label]] if label in serving else [])]
        for version in choices + (wanted.history[::-1] if label == LIVE else []):
            if version in loaded:
                labels[label] = version
                break
            if version not in broken:
                missing.append(version)
    canaries = {}
    for label, canary in wanted.canaries.items():
        if canary.version not in loaded | broken:
            missing.append(canary.version)
        elif canary.version in loaded and label in labels:
            canaries[label] = canary
    if wanted.shadow is not None and wanted.shadow not in loaded | broken:
        missing.append(wanted.shadow)
    has_shadow = wanted.shadow in loaded and labels.get(LIVE) not in (None, wanted.shadow)
    return Plan(labels, canaries, next(iter(missing), None), wanted.shadow if has_shadow else None)
