"""The cost that `train` prints with its defaults, against the one delivered on rows to come."""

import argparse
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

import milliner
from benchmarks.harness import DATA, print_table

_CASES = DATA.parent / "cases"
_LEAKS = ("dep_time", "dep_delay", "arr_time", "arr_delay", "air_time")
_MONTHS, _COPIES = 6, 4


class _Case(NamedTuple):
    title: str
    target: str
    history: pl.DataFrame
    later: pl.DataFrame


def main(argv: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks scores", description=__doc__)
    parser.add_argument("cases", nargs="*", help="the start of a title; by default all")
    parser.add_argument("--model", default="auto")
    arguments = parser.parse_args(argv)
    chosen = (case for case in _cases() if case.title.startswith(tuple(arguments.cases) or ""))
    header = ["case", "printed", "top of interval", "delivered", "over the top", "delivered score"]
    print_table(header, (_measure(case, arguments.model) for case in chosen))


def _measure(case: _Case, model: str) -> list[str]:
    with tempfile.TemporaryDirectory() as store:
        options = {"name": "m", "store": store, "quiet": True}
        printed = milliner.train(case.history, case.target, model=model, **options).test.cost
        later = milliner.evaluate("m", case.later, store=store)
    metric = "mae" if "mae" in later.metrics else "accuracy"
    costs = (f"{cost:.3g}" for cost in (printed.value, printed.high, later.cost.value))
    ratio = f"{later.cost.value / printed.high:.2f}"
    return [case.title, *costs, ratio, f"{metric} {later.metrics[metric].value:.3g}"]


def _cases() -> Iterator[_Case]:
    for name, target in (("repeated-customers", "Churn"), ("dated-rows", "avg_price_per_room")):
        yield _Case(name, target, *(_read(_CASES / name / f) for f in ("in.csv", "later.csv")))

    first, rest = _halves("more/wa_churn.csv.gz")
    customers = first.with_row_index("customer_id")
    aged = (customers.with_columns(pl.col("tenure") + month) for month in range(_MONTHS))
    snapshots = pl.concat(aged)
    yield _Case("churn snapshots", "churn", snapshots, rest)
    yield _Case("churn snapshots, no identifier", "churn", snapshots.drop("customer_id"), rest)

    first, rest = _halves("credit.csv")
    copied = pl.concat([first, *[first.filter(pl.col("Status") == "bad")] * _COPIES])
    yield _Case("credit, rare class copied", "Status", copied, rest)

    hotel, is_early = _read(DATA / "hotel-rates.csv.gz"), pl.col("arrival_date") < "2017-06-01"
    yield _Case(
        "hotel from June", "avg_price_per_room", hotel.filter(is_early), hotel.remove(is_early)
    )

    flights, month = _read(DATA / "flights.csv.gz").drop(_LEAKS), pl.col("month")
    for number, without in ((6, []), (9, ["time_hour"]), (12, [])):
        table = flights.drop(without)
        title = f"flights in month {number}" + "".join(f", no {name}" for name in without)
        yield _Case(title, "late", table.filter(month < number), table.filter(month == number))


def _halves(file: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    table = _read(DATA / file).sample(fraction=1, shuffle=True, seed=0)
    return table[: len(table) // 2], table[len(table) // 2 :]


def _read(path: object) -> pl.DataFrame:
    return pl.read_csv(str(path), infer_schema_length=None, null_values=["", "NA"])
