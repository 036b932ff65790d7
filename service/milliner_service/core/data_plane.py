"""`DataPlane.infer`: the one way from a request, on any transport, to a model and back.

A transport calls `plane.auth.authorize` once it knows who is calling. It then passes `infer` an
`Inference`, which says how to decode the input and how to encode the answer. Once the reply has
gone, it calls `plane.budget.release` for a request that `holds_memory`.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeAlias, TypeVar

from milliner_models.errors import MillinerError
from milliner_models.runtimes.runtime import Decoded
from milliner_models.runtimes.speech import Recordings
from milliner_models.spec.answer_warnings import may_show_warnings
from milliner_models.spec.batch import Batch, Outputs
from milliner_models.spec.schema import SpeechInput
from milliner_service.core.auth import Authorizer, check_access
from milliner_service.core.catalog import Catalog
from milliner_service.core.context import RequestContext
from milliner_service.core.inference import Inference
from milliner_service.core.job_account import JobAccount
from milliner_service.core.live_sessions import LiveSessions
from milliner_service.core.memory_budget import MemoryBudget
from milliner_service.core.microbatch import MicroBatcher
from milliner_service.core.model_version import ModelVersion
from milliner_service.core.observers import Counter, Observer
from milliner_service.core.queues import Job, Queue
from milliner_service.core.shadow import ShadowObserver, Shadows
from milliner_service.core.slicing import infer_in_slices, with_all_warnings
from milliner_service.core.voice import Transcribed, Transcribing, Transcripts, speech_model_for
from milliner_service.settings import SMALL_BODY, Settings
from milliner_service.telemetry.logs import log_fault
from milliner_service.telemetry.metrics import Metrics

T = TypeVar("T")

# Beside a queue for each model, there is one for brief work of any kind, one for downloads and one
# for large compressed bodies.
GENERAL_QUEUE, DOWNLOAD_QUEUE, INFLATING_QUEUE = "(routes)", "(downloads)", "(inflating)"
# And one each for what waits for the journal or for an issuer's keys, and one for shadows. None of
# these keeps a shadow from its turn.
FEEDBACK_QUEUE, ISSUER_QUEUE, _SHADOW_QUEUE = "(feedback)", "(issuer)", "(shadows)"
# How many jobs run at once. A model runs one, on all of the worker's cores.
_WIDTHS = {GENERAL_QUEUE: 4, DOWNLOAD_QUEUE: 2, FEEDBACK_QUEUE: 8}

# It is called once, on the event loop, with the outcome or with what was raised instead.
Done: TypeAlias = Callable[[T | BaseException], None]


_Answer: TypeAlias = tuple[Decoded, Outputs, T]
_Batched: TypeAlias = tuple[Inference[Any], Batch, Done[Any]]


class DataPlane:
    """One worker's. Only the event loop's thread makes it and calls its methods."""

    def __init__(
        self,
        settings: Settings,
        catalog: Catalog,
        auth: Authorizer,
        metrics: Metrics,
        observers: Sequence[Observer] = (),
        counters: Sequence[Counter] = (),
        shadow_observer: ShadowObserver | None = None,
    ) -> None:
        self.catalog, self.auth = catalog, auth
        self.budget = MemoryBudget(settings)
        self.live = LiveSessions(catalog.options.threads, settings.max_sessions)
        self._max_wait, self._metrics, self._observers = settings.max_wait, metrics, observers
        self._counters = counters
        self._failed_observers: set[object] = set()
        self._batcher: MicroBatcher[_Batched] = MicroBatcher(self._batch_done)
        # The queues bound the number of threads; the pool only reuses them.
        self._threads = ThreadPoolExecutor(1024, thread_name_prefix="queues")
        self._queues: dict[str, Queue] = {}
        self._busy_queues: set[str] = set()
        self._shadows = shadow_observer and Shadows(
            lambda request, work, done: self.submit(request, _SHADOW_QUEUE, work, done, 0),
            lambda: self._busy_queues <= {FEEDBACK_QUEUE, ISSUER_QUEUE, _SHADOW_QUEUE},
            shadow_observer,
        )

    @property
    def ready(self) -> bool:
        return self.auth.ready and self.catalog.ready

    def follow_store(self, wait: bool) -> None:
        """Take up the store's changes, keys first. Unlike the rest, it is for another thread."""
        snapshot = self.catalog.store.refresh()
        self.auth.follow(snapshot)
        self.catalog.follow(snapshot, wait)

    def infer(self, inference: Inference[T], done: Done[T]) -> None:
        """Choose the version, run it and give `done` the reply. Nothing is raised from here."""
        request, name = inference.request, inference.name
        try:
            check_access(request.key, inference.scopes, name)
            if len(request.body) > SMALL_BODY:
                self.check_queue(name)
        except MillinerError as error:
            done(error)
            return
        if model := self.catalog.loaded(name, inference.version, request.device):
            self._start(inference, done, model)
        else:
            # Finding any other version may read the store, which the event loop must not.
            find = partial(self.catalog.find, name, inference.version, request.device)
            start = partial(self._start, inference, done)
            self.submit(request, GENERAL_QUEUE, find, start, inference.input_bytes())

    def check_queue(self, name: str) -> None:
        """Raises if the model's queue would refuse a job, which spares decoding a large body."""
        if (queue := self._queues.get(name)) and (refusal := queue.refusal()):
            raise refusal

    def submit(
        self, request: RequestContext, name: str, work: Callable[[], T], done: Done[T], size: int
    ) -> None:
        """Run `work` on the queue of this name. Until it ends, it holds `size` bytes of input.

        What `work` declares through `milliner_models.system.memory` counts against the budget.
        """
        try:
            self.budget.hold(request, size)
        except MillinerError as error:
            self._job_done(request, done, error)
            return
        work = partial(JobAccount(self.budget, request, size, self._max_wait).run, work)
        queue, job = self.queue(name), Job(work, partial(self._job_done, request, done))
        request.queued = queue, job
        queue.submit(job)
        if request.cancelled:
            self.cancel(request)

    def cancel(self, request: RequestContext) -> None:
        """The caller has left. Work that waits, or is long, ends with `Cancelled`."""
        request.cancelled = True
        if request.queued:
            queue, job = request.queued
            queue.withdraw(job)

    def queue(self, name: str) -> Queue:
        if name not in self._queues:
            report, width = partial(self._set_depth, name), _WIDTHS.get(name, 1)
            self._queues[name] = Queue(self._threads, width, self._max_wait, report)
        return self._queues[name]

    def _set_depth(self, name: str, depth: int) -> None:
        self._metrics.set_depth(name, depth)
        (self._busy_queues.add if depth else self._busy_queues.discard)(name)

    def _start(
        self, inference: Inference[T], done: Done[T], model: ModelVersion | BaseException
    ) -> None:
        """Cheap rows join a micro-batch on the event loop, and all else waits on the queue."""
        if isinstance(model, BaseException):
            done(model)
            return
        request = inference.request
        request.model = model
        try:
            batch = inference.decode_quickly(model) if model.is_loaded else None
        except Exception as error:
            done(error)
            return
        if batch is not None and self._batcher.add(model, batch, (inference, batch, done)):
            return
        size = inference.input_bytes() + (0 if batch is None else batch.values.nbytes)
        work = partial(_answer, inference, model, batch)
        answered = partial(self._answered, inference, model, done)
        self.submit(request, model.name, work, answered, size)

    def _batch_done(
        self, model: ModelVersion, tasks: list[_Batched], rows: Batch, outputs: Outputs | Exception
    ) -> None:
        if isinstance(outputs, Exception):
            for _, _, done in tasks:
                done(outputs)
            return
        may_warn, end = may_show_warnings(outputs), 0
        is_watched = self._observers or model in self.catalog.shadows
        counted: list[tuple[Decoded, Outputs]] = []
        for inference, batch, done in tasks:
            own = outputs.take(slice(end, end := end + len(batch.values)))
            try:
                examples = with_all_warnings(model, batch, own) if may_warn else batch
                reply = inference.encode(model, examples, own)
            except Exception as error:
                done(error)
                continue
            if inference.is_traffic:
                counted.append((examples, own))
                if is_watched:
                    self._watch(inference, model, examples, own)
            done(reply)
        if len(counted) == len(tasks):
            warnings = [warning for examples, _ in counted for warning in examples.warnings]
            self._tell(self._counters, len(tasks), model, Batch(rows.values, warnings), outputs)
        else:
            for examples, own in counted:
                self._tell(self._counters, 1, model, examples, own)

    def _job_done(self, request: RequestContext, done: Done[T], outcome: T | BaseException) -> None:
        request.queued = None
        self.budget.end_job(request)
        done(outcome)

    def _answered(
        self,
        inference: Inference[T],
        model: ModelVersion,
        done: Done[T],
        answer: _Answer[T] | Recordings | BaseException,
    ) -> None:
        if isinstance(answer, BaseException):
            done(answer)
        elif isinstance(answer, Recordings):
            self._transcribe_first(inference, model, done, answer)
        else:
            examples, outputs, reply = answer
            if inference.is_traffic:
                self._watch(inference, model, examples, outputs)
                self._tell(self._counters, 1, model, examples, outputs)
            done(reply)

    def _transcribe_first(
        self, inference: Inference[T], model: ModelVersion, done: Done[T], recordings: Recordings
    ) -> None:
        request = inference.request
        request.body = b""

        def transcribed(texts: Transcripts | BaseException) -> None:
            request.model = model
            if isinstance(texts, BaseException):
                done(texts)
            else:
                self._start(Transcribed(request, model.name, None, inference, texts), done, model)

        try:
            name = speech_model_for(self.catalog, request.key)
        except MillinerError as error:
            done(error)
            return
        self.infer(Transcribing(request, name, None, recordings), transcribed)

    def _watch(
        self, inference: Inference[T], model: ModelVersion, examples: Decoded, outputs: Outputs
    ) -> None:
        if self._shadows and (shadow := self.catalog.shadows.get(model)):
            self._shadows.offer(inference, model, shadow, outputs)
        self._tell(self._observers, inference.request, model, examples, outputs)

    def observe(
        self, request: RequestContext, model: ModelVersion, examples: Decoded, outputs: Outputs
    ) -> None:
        """`infer` does this by itself. A live session does it for each turn."""
        self._tell(self._observers, request, model, examples, outputs)
        self._tell(self._counters, 1, model, examples, outputs)

    def _tell(
        self,
        observers: Sequence[Callable[[T, ModelVersion, Decoded, Outputs], None]],
        requests: T,
        model: ModelVersion,
        examples: Decoded,
        outputs: Outputs,
    ) -> None:
        for observer in observers:
            try:
                observer(requests, model, examples, outputs)
            except Exception as error:
                # Only its first failure is logged, since it may fail for every request.
                if observer not in self._failed_observers:
                    self._failed_observers.add(observer)
                    log_fault(error, "observer_failed", model=model.name)


def _answer(
    inference: Inference[T], model: ModelVersion, batch: Batch | None
) -> _Answer[T] | Recordings:
    """A job on the model's queue. A version that has no label is loaded by its first such job.

    Recordings for a model of text are given back, to be transcribed first.
    """
    model.load()
    examples = inference.decode(model) if batch is None else batch
    if isinstance(examples, Recordings) and not isinstance(model.manifest.input, SpeechInput):
        return examples
    outputs = infer_in_slices(model, examples)
    examples = with_all_warnings(model, examples, outputs)
    return examples, outputs, inference.encode(model, examples, outputs)
