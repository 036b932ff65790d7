"""Which feedback counts, in a score and in training. What the owner gave is never doubted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low

from milliner_models.journal.examples import Example
from milliner_models.journal.journal import canonical
from milliner_models.spec.schema import AnyOutput, Regression

# So many devices must agree before something unlike the rest is believed.
FEWEST_HOLDERS = 5
# A device counts for this many rows, or this many times what the middle device sent.
_LEAST_SHARE, _TIMES_THE_MEDIAN = 20, 5
# An amount is wild beyond so many of the target's standard deviations from the median, and so many
# times as far as several devices have gone.
_WILD_SPREADS, _WILD_FACTOR = 10, 3


def sifted(lines: Sequence[Example], output: AnyOutput) -> tuple[list[Example], dict[str, int]]:
    """The lines that count, oldest first as they came; and by its reason, how many do not."""
    once = _without_repeats(lines)
    fair = _fair_shares(once)
    tame = _without_wild_amounts(fair, output.spread) if isinstance(output, Regression) else fair
    return tame, {
        "whose examples are also among your outcomes": len(lines) - len(once),
        "from devices that sent far more than the others": len(once) - len(fair),
        "with amounts far beyond those of any other device": len(fair) - len(tame),
    }


def holder_of(line: Example) -> str | None:
    """Where nobody can tell who sent a row, it stands for itself."""
    return line.device or line.id


def _without_repeats(lines: Sequence[Example]) -> Sequence[Example]:
    """A row may come from an app, and from the owner by its request's id or by its columns."""

    def source(line: Example) -> tuple[bool, bool]:
        return line.is_trusted, line.is_trusted and line.request_id is None

    if len(set(map(source, lines))) < 2:
        return lines
    rows = [line.file or canonical(line.instance) for line in lines]
    pairs = list(zip(rows, lines, strict=True))
    standing = {row: source(line) for row, line in pairs if line.is_trusted}
    return [line for row, line in pairs if standing.get(row) in (None, source(line))]


def _fair_shares(lines: Sequence[Example]) -> list[Example]:
    """Without the older rows of a device that has sent far more than the others."""
    sent = Counter(line.device for line in lines if line.device and not line.is_trusted)
    most = max(_LEAST_SHARE, _TIMES_THE_MEDIAN * median_low(sent.values() or [0]))
    kept = []
    for line in lines:
        if line.is_trusted or not line.device or sent[line.device] <= most:
            kept.append(line)
        else:
            sent[line.device] -= 1
    return kept


def _without_wild_amounts(lines: list[Example], spread: float) -> list[Example]:
    """A phone number in place of a price would outweigh all the other rows."""
    amounts = [line for line in lines if isinstance(line.label, int | float)]
    middle = median_low([line.label for line in amounts] or [0])
    furthest: dict[str | None, float] = defaultdict(float)
    for line in amounts:
        holder = holder_of(line)
        furthest[holder] = max(furthest[holder], abs(line.label - middle))
    shared = sorted(furthest.values(), reverse=True)[FEWEST_HOLDERS - 1 : FEWEST_HOLDERS]
    most = max(_WILD_SPREADS * spread, _WILD_FACTOR * sum(shared))
    wild = {n.id for n in amounts if not n.is_trusted and abs(n.label - middle) > most}
    return [line for line in lines if line.id not in wild]
