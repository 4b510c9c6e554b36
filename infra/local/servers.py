"""python -m securefedyj.infra.local.servers prefect|s3 HOST PORT: the two servers of the local stack."""

import gc
import io
import logging
import runpy
import sys
import threading
from collections.abc import Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's own figure is 700, and a start makes millions of objects that all stay


def serve_prefect(host: str, port: str) -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    _let_websockets_pass_the_limit()
    _let_transactions_wait_their_turn()
    sys.argv[1:] = ["server", "start", "--host", host, "--port", port]
    runpy.run_module("prefect", run_name="__main__", alter_sys=True)


def _let_websockets_pass_the_limit() -> None:
    """On SQLite the server takes 100 requests at a time. Open WebSockets count, and so would stop it for good."""
    from prefect.server.api import server

    class HttpLimit(server.RequestLimitMiddleware):
        async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
            handle = self.app if scope["type"] == "websocket" else super().__call__
            await handle(scope, receive, send)

    server.RequestLimitMiddleware = HttpLimit  # type: ignore[misc]


def _let_transactions_wait_their_turn() -> None:
    """Prefect's transactions read first, and ask for SQLite's lock only when they write.

    If another has written meanwhile, SQLite fails them at once, whatever the timeout, and the server answers 503.
    Prefect's client then asks again, but its UI does not. A transaction that begins with the lock waits for it.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    def begin_with_the_lock(self: Any, session: Any, with_for_update: bool = False) -> Any:
        return begin(self, session, with_for_update=True)

    AioSqliteConfiguration.begin_transaction = begin_with_the_lock  # type: ignore[method-assign]


def serve_s3(host: str, port: str) -> None:
    """Moto's, in memory. `moto.server` would also guess each request's AWS service and log it: a third of its time."""
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import run_simple
    from werkzeug.wsgi import get_input_stream

    app, lock = create_backend_app("s3"), threading.Lock()

    def one_at_a_time(request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """Moto hashes a new object without its lock, so a reader who comes just then would get it cut short."""
        request["wsgi.input"] = io.BytesIO(get_input_stream(request).read())  # a slow sender holds nobody up
        with lock:
            return app(request, start_response)

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    run_simple(host, int(port), one_at_a_time, threaded=True)


if __name__ == "__main__":
    service, host, port = sys.argv[1:]
    {"prefect": serve_prefect, "s3": serve_s3}[service](host, port)
