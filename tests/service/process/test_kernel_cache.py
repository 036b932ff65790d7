"""A server starts whatever state the cache of kernels is in."""

import os

from tests.support.server import serving


def test_workers_share_a_first_compile_and_mend_a_damaged_cache(store, tmp_path):
    def compiles():
        with serving(store, workers=2, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}) as server:
            assert server.predict("one", [[1]]).json()["predictions"] == [1]
            return "Compiling" in server.log_text()

    assert [compiles(), compiles()] == [True, False]
    [code] = (tmp_path / "cache").glob("*/_predict-*/*/*.nbc")
    os.truncate(code, 1000)
    assert [compiles(), compiles()] == [True, False]


def test_a_file_in_the_way_of_the_cache_stops_no_server(store, tmp_path):
    (tmp_path / "cache").write_text("in the way")
    with serving(store, env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")}) as server:
        assert server.predict("one", [[1]]).json()["predictions"] == [1]
