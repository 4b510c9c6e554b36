"""`python -m prefect`, with a quicker start, room for the WebSockets of many centers, and writes that take turns."""

import gc
import runpy
from typing import Any

OBJECTS_BETWEEN_COLLECTIONS = 100_000  # Python's own figure is 700, and a start makes millions of objects that all stay


def let_websockets_pass_the_limit() -> None:
    """On SQLite the server takes 100 requests at a time. Open WebSockets count, and so would stop it for good."""
    from prefect.server.api import server

    class HttpLimit(server.RequestLimitMiddleware):
        async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
            handle = self.app if scope["type"] == "websocket" else super().__call__
            await handle(scope, receive, send)

    server.RequestLimitMiddleware = HttpLimit  # type: ignore[misc]


def let_transactions_wait_their_turn() -> None:
    """Prefect's transactions read first, and ask for SQLite's lock only when they write.

    If another has written meanwhile, SQLite fails them at once, whatever the timeout, and the server answers 503.
    Prefect's client then asks again, but its UI does not. A transaction that begins with the lock waits for it.
    """
    from prefect.server.database.configurations import AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    def begin_with_the_lock(self: Any, session: Any, with_for_update: bool = False) -> Any:
        return begin(self, session, with_for_update=True)

    AioSqliteConfiguration.begin_transaction = begin_with_the_lock  # type: ignore[method-assign]


if __name__ == "__main__":
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    let_websockets_pass_the_limit()
    let_transactions_wait_their_turn()
    runpy.run_module("prefect", run_name="__main__", alter_sys=True)
