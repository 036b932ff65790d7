"""Where work runs: on threads here, or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from milliner_models.errors import InvalidInput, MillinerError

T = TypeVar("T")

_SECONDS_TO_CONNECT = 10


@dataclass(frozen=True)
class Workers:
    # How many calls can run at once.
    slots: int
    submit: Callable[..., Future[Any]]
    _broadcast: Callable[[Any], Any]

    def broadcast(self, value: T) -> T:
        """A stand-in to pass to `submit`, so that a large argument is sent only once."""
        return cast(T, self._broadcast(value))


@contextlib.contextmanager
def workers(scheduler: str | None, threads: int) -> Iterator[Workers]:
    """Calls that a lost worker was running are run again on another."""
    with _on_threads(threads) if scheduler is None else _on_dask(scheduler) as found:
        yield found


@contextlib.contextmanager
def _on_threads(threads: int) -> Iterator[Workers]:
    pool = ThreadPoolExecutor(threads)
    try:
        yield Workers(threads, pool.submit, lambda value: value)
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def _on_dask(scheduler: str) -> Iterator[Workers]:
    try:
        import distributed
        from distributed.client import ClosedClientError
    except ImportError:
        raise InvalidInput(
            "--scheduler needs Dask: install Milliner with its `dask` extra."
        ) from None

    try:
        client = distributed.Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InvalidInput(f"No Dask scheduler answers at {scheduler!r}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
        except TimeoutError:
            raise InvalidInput(f"The Dask scheduler at {scheduler!r} has no workers.") from None
        try:
            yield Workers(
                sum(client.nthreads().values()),
                client.get_executor(pure=False).submit,
                # Scattered data would be lost with its worker; a task's result is computed again.
                lambda value: client.submit(_Holder(value).get, pure=False),
            )
        except (CancelledError, distributed.KilledWorker, ClosedClientError) as error:
            raise MillinerError(
                f"The Dask cluster at {scheduler!r} lost its scheduler, or its workers keep "
                f"dying: {error!r}"
            ) from error


@dataclass(frozen=True)
class _Holder:
    """Keeps Dask from searching the value for its own objects."""

    value: object

    def get(self) -> object:
        return self.value
