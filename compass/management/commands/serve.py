from argparse import ArgumentParser
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from django.conf import settings

from compass.initial_admin import ensure_initial_admin
from compass.operations.alerts.delivery import check_alert_settings
from compass.server.exclusive_lock import acquire_server_lock
from compass.server.http import WebServer
from compass.server.lifecycle import serve_forever
from conversations.db.concurrency import release_connection
from conversations.db.schema import migrate_when_available
from conversations.exceptions import CompassError
from conversations.management.base import CompassCommand

if TYPE_CHECKING:
    from compass.server.grpc import GrpcServer


class Command(CompassCommand):
    help = "Serve the admin and the API. Without REDIS_URL, the worker runs in this process too."
    should_migrate = False

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--grpc-port", type=int, help="Also receive OTLP over gRPC on this port, usually 4317.")
        parser.add_argument("--grpc-host", default="127.0.0.1", help="The address of --grpc-port, whatever --host is.")

    def prepare_database(self) -> None:
        migrate_when_available()

    def handle(self, *, host: str, port: int, grpc_host: str, grpc_port: int | None, **options: Any) -> None:
        check_alert_settings()
        with acquire_server_lock():
            server = WebServer(host, port)
            grpc_server = None if grpc_port is None else _create_grpc_server(grpc_host, grpc_port)
            self.prepare_database()
            self.stdout.write(f"Compass is at {settings.COMPASS_URL or f'http://{host}:{server.port}'}/admin/")
            if grpc_server:
                self.stdout.write(f"OTLP over gRPC is at {grpc_server.address}")
            self.stdout.write(ensure_initial_admin())
            self.stdout.flush()
            release_connection()
            serve_forever(server, grpc_server)


def _create_grpc_server(host: str, port: int) -> "GrpcServer":
    if not find_spec("grpc"):
        raise CompassError("--grpc-port needs the extra `grpc`, which is not installed; run: pip install grpcio")
    from compass.server.grpc import GrpcServer

    return GrpcServer(host, port)
