"""What all the servers share: a log of requests, added latency, faults and TLS."""

import random
import re
import select
import socket
import socketserver
import ssl
import struct
import subprocess
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import parse_qsl, unquote

# "reset" and "stall" send nothing. "cut" and "stall_body" send the headers and half of the body.
FAULTS = ("429", "503", "500", "reset", "cut", "stall", "stall_body")

# A client takes seconds to give up on a stall.
QUICK_FAULTS = FAULTS[:5]


@dataclass
class Request:
    method: str
    target: str  # as it was sent
    headers: Message
    body: bytes = b""
    time: float = field(default_factory=time.monotonic)
    fault: object = None
    status: int | None = None
    sent: int = 0  # bytes of the response's body

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))

    @property
    def range(self):
        """The first byte and the one after the last, which is None if the range is open."""
        match = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        return match and (int(match[1]), int(match[2]) + 1 if match[2] else None)

    @property
    def token(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        return token if scheme == "Bearer" else None


@dataclass
class Response:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""  # left out for HEAD
    is_data: bool = False  # whether the body is part of an object


def xml_error(status, code, message="", headers=()):
    """As S3 and Google's XML API give them."""
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code>'
    body += f"<Message>{message}</Message></Error>"
    return Response(status, {"Content-Type": "application/xml", **dict(headers)}, body.encode())


def object_response(request, content, headers, ranges=True):
    """Answers a GET or HEAD for `content`, with regard to If-Match and Range."""
    if request.headers.get("If-Match", "*") not in ("*", headers.get("ETag")):
        return Response(412)
    if not ranges:
        return Response(200, headers, content, is_data=True)
    headers = {**headers, "Accept-Ranges": "bytes"}
    if not request.range:
        return Response(200, headers, content, is_data=True)
    start, end = request.range
    if start >= len(content):
        return Response(416, {"Content-Range": f"bytes */{len(content)}"})
    part = content[start:end]
    headers["Content-Range"] = f"bytes {start}-{start + len(part) - 1}/{len(content)}"
    return Response(206, headers, part, is_data=True)


def make_certificate(folder, name="IP:127.0.0.1"):
    """Gives a self-signed certificate's path. Its key lies beside it."""
    path = Path(folder) / f"{name.partition(':')[2]}.pem"
    command = ["openssl", "req", "-x509", "-nodes", "-days", "2", "-subj", "/CN=feedd test"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    command += ["-addext", f"subjectAltName={name}"]
    command += ["-out", path, "-keyout", path.with_suffix(".key")]
    subprocess.run(command, check=True, capture_output=True)
    return path


@dataclass
class _Script:
    pattern: str
    faults: list
    method: str | None
    forever: bool


class Server:
    """Subclasses define respond(). Any attribute may be changed while the server runs."""

    def __init__(self, *, latency=0.0, certificate=None):
        self.latency = latency  # seconds added to each request
        self.certificate = certificate
        self.log = []  # of every Request, in the order of arrival
        self.data_log = []  # of those that were sent part of an object
        self.complaints = []  # about the client; they fail the test when the server stops
        self.most_in_flight = 0
        self._in_flight = 0
        self._lock = threading.Lock()
        self.heal()
        self._listener = _Listener(self)
        self.port = self._listener.server_address[1]
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.port}"
        threading.Thread(target=self._listener.accept_until_closed, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.stop()

    def respond(self, request):
        raise NotImplementedError

    def environment(self):
        """The variables that lead a client to this server."""
        names = ("AWS_CA_BUNDLE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
        return dict.fromkeys(names, str(self.certificate)) if self.certificate else {}

    def stop(self):
        self._listener.close()
        assert not self.complaints, "\n".join(self.complaints[:5])

    def drop_connections(self):
        _shut_down(self._listener.connections.copy())

    def fail_share(self, share, faults=QUICK_FAULTS, seed=0):
        """Fails that share of requests, with each of the faults in turn."""
        with self._lock:
            self._share, self._faults, self._random = share, list(faults), random.Random(seed)

    def fail(self, pattern, *faults, method=None, forever=False):
        """The next requests whose target matches meet these faults, one each.

        A fault is one of FAULTS, a Response, None, or a function to call before the usual answer.
        """
        with self._lock:
            self._scripts.append(_Script(pattern, list(faults), method, forever))

    def heal(self):
        self._scripts = []
        self.fail_share(0)

    def clear_log(self):
        self.log, self.data_log, self.most_in_flight = [], [], 0

    @property
    def data_bytes(self):
        return sum(request.sent for request in self.data_log)

    def fault_response(self, status):
        codes = {429: "TooManyRequests", 500: "InternalError", 503: "SlowDown"}
        return xml_error(status, codes[status], "Please try again.")

    def _choose_fault(self, request):
        for script in self._scripts:
            applies = script.method in (None, request.method) and script.faults
            if applies and re.search(script.pattern, unquote(request.target)):
                return _take_turn(script.faults) if script.forever else script.faults.pop(0)
        return _take_turn(self._faults) if self._random.random() < self._share else None

    def _answer(self, request):
        """Gives None if nothing is to be sent."""
        with self._lock:
            self.log.append(request)
            fault = request.fault = self._choose_fault(request)
            self._in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self._in_flight)
        try:
            time.sleep(self.latency)
            if fault in ("reset", "stall"):
                return None
            if callable(fault):
                fault()
            if isinstance(fault, Response):
                return fault
            if fault in ("429", "500", "503"):
                return self.fault_response(int(fault))
            return self.respond(request)
        except Exception:
            self.complaints.append(traceback.format_exc())
            return None
        finally:
            with self._lock:
                self._in_flight -= 1


def _shut_down(sockets):
    for each in sockets:
        with suppress(OSError):
            socket.socket.shutdown(each, socket.SHUT_RDWR)


def _take_turn(items):
    items.append(items.pop(0))
    return items[-1]


class _Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, owner):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.owner = owner
        self.connections = set()
        self.tls = None
        if owner.certificate:
            self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self.tls.load_cert_chain(owner.certificate, owner.certificate.with_suffix(".key"))

    def accept_until_closed(self):
        """Unlike serve_forever(), it ends without waiting for a poll."""
        with self, suppress(OSError):
            while True:
                try:
                    connection, address = self.socket.accept()
                except ConnectionAbortedError:
                    continue
                if self.tls:
                    with suppress(OSError):  # the client has already gone
                        connection = self.tls.wrap_socket(
                            connection, server_side=True, do_handshake_on_connect=False
                        )
                self.connections.add(connection)
                self.process_request(connection, address)

    def shutdown_request(self, request):
        """With no shutdown(), which would turn a reset into an orderly end."""
        self.connections.discard(request)
        request.close()

    def close(self):
        _shut_down([self.socket, *self.connections.copy()])


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # clients hang up, and refuse certificates
            super().handle()

    def do_GET(self):
        owner = self.server.owner
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        response = owner._answer(request)
        if response:
            self._send(request, response)
        if request.fault in ("stall", "stall_body"):
            waiting = select.poll()
            waiting.register(self.connection, select.POLLRDHUP)
            waiting.poll()
        if request.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        if not response or request.fault in ("cut", "stall_body"):
            self.close_connection = True

    do_HEAD = do_POST = do_PUT = do_DELETE = do_GET

    def _send(self, request, response):
        body = b"" if request.method == "HEAD" else response.body
        if request.fault in ("cut", "stall_body"):
            body = body[: len(body) // 2]
        # Recorded first, so that the log is complete once the client has its answer.
        request.status, request.sent = response.status, len(body)
        if response.is_data and body:
            self.server.owner.data_log.append(request)
        self.send_response_only(response.status)
        for name, value in {"Content-Length": len(response.body), **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
