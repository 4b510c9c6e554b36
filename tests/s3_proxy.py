"""An HTTP proxy in front of the local S3 server, which can count, delay, fail or alter requests."""

import socket
import ssl
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple, Self
from urllib.parse import unquote, urlsplit

DAMAGED_TLS_RECORD = b"\x17\x03\x03\x00\x20" + bytes(32)  # application data that cannot be decrypted


@dataclass
class HttpRequest:
    method: str
    path: str  # /bucket/key?query, unquoted
    headers: dict[str, str]
    body: bytes


class Response(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict[str, str] = {}  # noqa: RUF012 (never changed)
    breaks_after: int | None = None  # bytes of the body; under TLS, a damaged record follows


Handler = Callable[[HttpRequest, Callable[[], Response]], Response | None]


def _pass_on(request: HttpRequest, forward: Callable[[], Response]) -> Response:
    return forward()


class S3Proxy(ThreadingHTTPServer):
    """`handle` gets each request and a function that forwards it. If it returns None, the connection is dropped."""

    request_queue_size = 256

    def __init__(self, upstream: str, handle: Handler = _pass_on, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Connection)
        self.upstream = urlsplit(upstream).netloc
        self.handle = handle
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | ssl.SSLError):  # clients do get killed
            super().handle_error(request, client_address)


class _Connection(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: S3Proxy

    def relay(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {
            name: value for name, value in self.headers.items() if name.lower() not in ("expect", "content-length")
        }
        request = HttpRequest(self.command, unquote(self.path), headers, body)
        response = self.server.handle(request, lambda: self._forward(request))
        if response is None:
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response_only(response.status)
        length = {} if self.command == "HEAD" else {"Content-Length": str(len(response.body))}
        for name, value in (response.headers | length).items():
            if name.lower() not in ("connection", "transfer-encoding") and not name.startswith("x-amz-checksum"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body[: response.breaks_after])
        if response.breaks_after is not None:
            self.close_connection = True
            if isinstance(self.connection, ssl.SSLSocket):
                socket.socket.sendall(self.connection, DAMAGED_TLS_RECORD)

    def _forward(self, request: HttpRequest) -> Response:
        connection = HTTPConnection(self.server.upstream)
        try:
            connection.request(request.method, self.path, request.body, request.headers)
            response = connection.getresponse()
            return Response(response.status, response.read(), dict(response.getheaders()))
        finally:
            connection.close()

    do_GET = do_PUT = do_POST = do_PATCH = do_HEAD = do_DELETE = relay

    def log_message(self, format: str, *args: Any) -> None:
        pass
