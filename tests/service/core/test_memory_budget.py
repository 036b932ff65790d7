from time import perf_counter

import pytest

from milliner_service.core.context import RequestContext
from milliner_service.core.memory_budget import MemoryBudget
from milliner_service.errors import Unavailable

MB = 1 << 20


def request(age=0):
    return RequestContext("id", "", perf_counter() - age, None, b"")


def test_only_as_many_slow_uploads_give_way_as_must_and_the_largest_first():
    budget, refused = MemoryBudget(10 * MB), []

    def upload(name, size, age):
        def refuse(error):
            refused.append((name, error.code))
            budget.release(made)

        made = request(age)
        budget.hold_upload(made, size * MB, refuse)
        return made

    upload("small", 4, age=60)
    upload("large", 9, age=60)
    upload("recent", 10, age=0)
    budget.end_upload(upload("whole", 10, age=60))
    budget.hold(request(), 10 * MB)
    assert refused == [("large", "overloaded")]
    with pytest.raises(Unavailable):
        budget.hold(request(), 20 * MB)
    assert [name for name, _ in refused] == ["large", "small"]
