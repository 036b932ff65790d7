"""gunicorn's master process, which forks the workers, replaces dead ones and takes signals."""

import logging
import socket
import ssl
import time
from collections.abc import Callable
from typing import Any

from gunicorn.app.base import BaseApplication
from gunicorn.glogging import Logger

from milliner_models.steps.registry import step_types
from milliner_models.system.garbage_collection import lasting_imports
from milliner_service.core.rate_limit import RateLimiter
from milliner_service.http.application import blueprints
from milliner_service.process.forking import start_blas_threads
from milliner_service.process.worker import Shared, Worker
from milliner_service.settings import DRAIN_SECONDS, Settings
from milliner_service.telemetry.logs import JsonFormatter, log
from milliner_service.telemetry.shared_memory import FREE, WorkerSlots


class Master(BaseApplication):  # type: ignore[misc]
    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        threads: int,
        exposed: bool,
        tls: Callable[[], ssl.SSLContext | None],
    ) -> None:
        slots = WorkerSlots(settings.workers or 1)
        self._shared = Shared(settings, threads, exposed, slots, RateLimiter(), tls, time.time())
        self._options = {
            "bind": f"fd://{listener.detach()}",
            "backlog": socket.SOMAXCONN,
            "workers": settings.workers,
            "worker_class": Worker,
            "logger_class": _JsonLogger,
            "loglevel": "warning",
            "timeout": 300,
            "graceful_timeout": DRAIN_SECONDS + 2,
            # It would be made under $HOME, which a container may lack.
            "control_socket_disable": True,
            "pre_fork": lambda _, worker: setattr(worker, "slot", slots.claim()),
            "post_fork": lambda _, worker: start_blas_threads(),
            "child_exit": lambda _, worker: setattr(worker.slot, "state", FREE),
        }
        log.handlers, log.propagate = [], True
        log.setLevel(logging.INFO)
        logging.captureWarnings(True)
        # Imported once, here, so that workers share the memory and start sooner.
        with lasting_imports():
            blueprints()
            step_types()
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> Shared:
        return self._shared


class _JsonLogger(Logger):  # type: ignore[misc]
    def setup(self, configuration: Any) -> None:
        super().setup(configuration)
        for handler in self.error_log.handlers:
            handler.setFormatter(JsonFormatter())
