import pytest

from milliner_models.journal.sifting import sifted
from milliner_models.spec.schema import Regression
from tests.support.journals import example

PRICE = Regression("price", spread=10)


def test_a_device_that_sends_far_more_counts_for_its_latest_few():
    lines = [example(device="loud", instance=row) for row in range(500)]
    lines += [example(device=str(number), instance=-1) for number in range(10)]
    lines += [example(is_trusted=True, device="loud", instance=-2)] * 100
    assert sifted(lines, PRICE)[0] == lines[480:]


def test_a_row_counts_by_the_way_in_which_the_owner_last_gave_it():
    by_id = example(instance={"a": 1, "b": 2}, is_trusted=True, request_id="r")
    by_columns = example(instance={"b": 2, "a": 1}, is_trusted=True)
    from_app, other = example(instance={"a": 1, "b": 2}), example(instance={"a": 1, "b": 3})
    kept, left_out = sifted([by_id, by_columns, by_columns, from_app, other], PRICE)
    assert (kept, sum(left_out.values())) == ([by_columns, by_columns, other], 2)


@pytest.mark.parametrize(("devices", "is_believed"), [(1, False), (4, False), (5, True)])
def test_a_wild_amount_needs_several_devices(devices, is_believed):
    usual = [example(id=f"u{n}", device=f"u{n}", label=50.0 + n) for n in range(30)]
    wild = [example(id=f"w{n}", device=f"w{n % devices}", label=4e9) for n in range(10)]
    assert sifted(usual + wild, PRICE)[0] == usual + wild * is_believed
