"""Takes each whole request to where it is answered: the data plane or the Flask application."""

from functools import partial

from milliner_models.errors import MillinerError
from milliner_service.core.data_plane import GENERAL_QUEUE, Done, Inference
from milliner_service.core.queues import Job
from milliner_service.http.application import Application
from milliner_service.http.messages import Queued, Reply, Request, ViewResult
from milliner_service.http.views import Service


class Dispatcher:
    def __init__(self, service: Service) -> None:
        self._plane, self._application = service.plane, Application(service)
        self.match = self._application.match

    def dispatch(self, request: Request, done: Done[Reply]) -> None:
        route = request.route
        inference = route.options.inference
        if request.early_reply:
            done(request.early_reply)
        elif inference and route.name and b"content-encoding" not in request.headers:
            self._plane.infer(inference(request, route.name, route.version), done)
        else:
            self._call_view(request, done)

    def _call_view(self, request: Request, done: Done[Reply]) -> None:
        try:
            # A large body is not worth inflating if its model would then refuse it.
            if request.held and request.route.name:
                self._plane.check_queue(request.route.name)
        except MillinerError as error:
            done(error)
            return
        view = partial(self._application.respond, request)
        self._plane.queue(GENERAL_QUEUE).submit(Job(view, partial(self._view_done, request, done)))

    def _view_done(
        self, request: Request, done: Done[Reply], result: ViewResult | BaseException
    ) -> None:
        if isinstance(result, Inference):
            self._plane.infer(result, done)
        elif isinstance(result, Queued):
            self._plane.submit(request, result.queue, result.work, done, len(request.body))
        else:
            done(result)
