"""OTLP over gRPC. Each call becomes an in-process OTLP/HTTP request, so both share their keys, limits and counters."""

import io
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from google.rpc.status_pb2 import Status

from compass.server.http import MAX_QUEUED_REQUESTS, OVERLOADED_MESSAGE, REQUEST_THREAD_COUNT
from conversations.api.otlp import PROTOBUF_CONTENT_TYPE
from conversations.exceptions import CompassError

HTTP_PATHS_BY_SERVICE = {
    "opentelemetry.proto.collector.trace.v1.TraceService": "/v1/traces",
    "opentelemetry.proto.collector.logs.v1.LogsService": "/v1/logs",
}
# Of these codes, OTLP retries only UNAVAILABLE.
GRPC_CODES_BY_HTTP_STATUS = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    403: grpc.StatusCode.PERMISSION_DENIED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    409: grpc.StatusCode.FAILED_PRECONDITION,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    503: grpc.StatusCode.UNAVAILABLE,
}
FORWARDED_METADATA = {"authorization": "HTTP_AUTHORIZATION", "x-forwarded-proto": "HTTP_X_FORWARDED_PROTO"}


class _CountingExecutor(ThreadPoolExecutor):
    """A thread pool that tracks its unfinished calls. gRPC's own limit answers with a code that is not retried."""

    def __init__(self) -> None:
        super().__init__(REQUEST_THREAD_COUNT, "grpc")
        self.unfinished_calls: set[Future[Any]] = set()

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = super().submit(function, *args, **kwargs)
        self.unfinished_calls.add(future)
        future.add_done_callback(self.unfinished_calls.discard)
        return future


class GrpcServer:
    """Binds the port on construction. Calls are answered once `start` is called."""

    def __init__(self, host: str, port: int) -> None:
        self._application: Any = get_wsgi_application()
        self._executor = _CountingExecutor()
        handlers = [
            grpc.method_handlers_generic_handler(
                service, {"Export": grpc.unary_unary_rpc_method_handler(partial(self._handle_export, path))}
            )
            for service, path in HTTP_PATHS_BY_SERVICE.items()
        ]
        options = [
            ("grpc.max_receive_message_length", settings.DATA_UPLOAD_MAX_MEMORY_SIZE),
            # By default, a second server would share the port and receive part of the traffic.
            ("grpc.so_reuseport", 0),
        ]
        self._server = grpc.server(self._executor, handlers, options=options)
        address = f"[{host}]" if ":" in host else host
        try:
            if not 0 <= port < 2**16:
                raise ValueError(port)
            self.port = self._server.add_insecure_port(f"{address}:{port}")
        except (RuntimeError, ValueError):
            raise CompassError(
                f"cannot listen on {address}:{port} for gRPC; choose another with --grpc-host or --grpc-port"
            ) from None
        self.address = f"{address}:{self.port}"

    def start(self) -> None:
        self._server.start()

    def stop(self, deadline: float) -> Callable[[], object]:
        """Refuse new calls, and return a function that waits until the accepted ones finish or `deadline` passes."""
        stopped_event = self._server.stop(max(0, deadline - time.monotonic()))
        # The event is not set while a handler is blocked, even after its call is cancelled.
        return lambda: stopped_event.wait(max(0, deadline - time.monotonic()))

    def _handle_export(self, path: str, message: bytes, context: grpc.ServicerContext) -> bytes:
        if len(self._executor.unfinished_calls) > REQUEST_THREAD_COUNT + MAX_QUEUED_REQUESTS:
            context.abort(grpc.StatusCode.UNAVAILABLE, OVERLOADED_MESSAGE)
        environ = {
            "REQUEST_METHOD": "POST",
            "PATH_INFO": path,
            "SERVER_NAME": "localhost",
            "SERVER_PORT": "80",
            "CONTENT_TYPE": PROTOBUF_CONTENT_TYPE,
            "CONTENT_LENGTH": str(len(message)),
            "wsgi.input": io.BytesIO(message),
            "wsgi.errors": sys.stderr,
            "wsgi.url_scheme": "http",
        }
        for key, value in context.invocation_metadata():
            if key in FORWARDED_METADATA:
                environ[FORWARDED_METADATA[key]] = value
        response = self._application(environ, lambda *args: None)
        # Closing the response returns the database connection to its pool.
        response.close()
        if response.status_code != 200:
            code = GRPC_CODES_BY_HTTP_STATUS.get(response.status_code, grpc.StatusCode.INTERNAL)
            context.abort(code, Status.FromString(response.content).message)
        return response.content
