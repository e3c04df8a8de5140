"""Serves each folder in a folder as an S3 bucket, with a delay, and at little cost in CPU.

MinIO would set the rate on a few cores. This checks no signatures, expects files not to change,
and lets the kernel send their bytes.
"""

import json
import os
import re
import socket
import subprocess
import sys
import threading
import time
from bisect import bisect_left, bisect_right
from contextlib import suppress
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote
from xml.sax.saxutils import escape

PAGE = 1000
RANGE = re.compile(r"^range: bytes=(\d+)-(\d*)", re.IGNORECASE | re.MULTILINE)
MODIFIED_HEADER, MODIFIED_XML = "Mon, 01 Jan 2024 00:00:00 GMT", "2024-01-01T00:00:00.000Z"


class BucketServer:
    """Runs this file in a process of its own, which serves the files that exist now."""

    def __init__(self, root: Path, latency: float) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, __file__, root, str(latency)], **pipes)
        self.url = self._process.stdout.readline().decode().strip()

    def counts(self) -> dict[str, float]:
        """Totals: requests, data_requests and bytes of objects, and server_cpu_seconds."""
        os.write(self._process.stdin.fileno(), b"\n")
        return json.loads(self._process.stdout.readline())

    def __enter__(self) -> "BucketServer":
        return self

    def __exit__(self, *exception: object) -> None:
        self._process.communicate()


def _head(status: str, length: int, *headers: str) -> bytes:
    lines = [f"HTTP/1.1 {status}", f"Content-Length: {length}", *headers, "", ""]
    return "\r\n".join(lines).encode()


class _Buckets:
    def __init__(self, root: Path, latency: float) -> None:
        self._root, self._latency = root, latency
        self._sizes = {
            os.path.relpath(path := os.path.join(folder, name), root): os.path.getsize(path)
            for folder, _, names in os.walk(root, followlinks=True)
            for name in names
        }
        self._paths = sorted(self._sizes)  # each is BUCKET/KEY
        self._lock = threading.Lock()
        self.counts = {"requests": 0, "data_requests": 0, "bytes": 0}

    def _count(self, name: str, amount: int = 1) -> None:
        with self._lock:
            self.counts[name] += amount

    def accept(self, listener: socket.socket) -> None:
        while True:
            threading.Thread(target=self._serve, args=listener.accept()[:1], daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with connection, suppress(ConnectionError):
            request = b""
            while more := connection.recv(1 << 16):
                request += more
                if request.endswith(b"\r\n\r\n"):
                    self._count("requests")
                    time.sleep(self._latency)
                    self._answer(connection, request.decode())
                    request = b""

    def _answer(self, connection: socket.socket, request: str) -> None:
        method, target, _ = request.split(" ", 2)
        path, _, query = target.partition("?")
        path = unquote(path).strip("/")
        if path in self._sizes:
            self._send_object(connection, method, path, RANGE.search(request))
            return
        status, body = "404 Not Found", b"<Error><Code>NoSuchKey</Code></Error>"
        if "/" not in path:
            status, body = "200 OK", self._listing(path, dict(parse_qsl(query))).encode()
        connection.sendall(_head(status, len(body)) + (b"" if method == "HEAD" else body))

    def _etag(self, path: str) -> str:
        return f'"{bisect_left(self._paths, path):032x}"'

    def _send_object(
        self, connection: socket.socket, method: str, path: str, asked: re.Match[str] | None
    ) -> None:
        status, start, size = "200 OK", 0, self._sizes[path]
        headers, end = [f"ETag: {self._etag(path)}", f"Last-Modified: {MODIFIED_HEADER}"], size
        if asked:
            start, end = int(asked[1]), min(int(asked[2] or size) + 1, size)
            if start >= size:
                connection.sendall(_head("416 Past the end", 0, f"Content-Range: bytes */{size}"))
                return
            status = "206 Partial Content"
            headers.append(f"Content-Range: bytes {start}-{end - 1}/{size}")
        if method == "HEAD" or start == end:
            connection.sendall(_head(status, end - start, *headers))
            return
        self._count("data_requests")
        self._count("bytes", end - start)
        connection.sendall(_head(status, end - start, *headers), socket.MSG_MORE)
        with open(f"{self._root}/{path}", "rb", buffering=0) as file:
            while start < end:
                start += os.sendfile(connection.fileno(), file.fileno(), start, end - start)

    def _listing(self, bucket: str, query: dict[str, str]) -> str:
        """ListObjectsV2. Its continuation token is a place in the sorted paths."""
        prefix, paths = f"{bucket}/{query.get('prefix', '')}", self._paths
        is_encoded = query.get("encoding-type") == "url"
        place = int(query.get("continuation-token", bisect_left(paths, prefix)))
        end, entries = bisect_right(paths, prefix + chr(sys.maxunicode)), []
        while place < end and len(entries) < min(int(query.get("max-keys", PAGE)), PAGE):
            path = paths[place]
            slash = path.find("/", len(prefix)) if query.get("delimiter") else -1
            key = (path if slash < 0 else path[: slash + 1]).removeprefix(f"{bucket}/")
            key = quote(key) if is_encoded else escape(key)
            if slash < 0:
                about = f"<Key>{key}</Key><Size>{self._sizes[path]}</Size>"
                about += f"<ETag>{self._etag(path)}</ETag>"
                entries.append(f"<Contents>{about}<LastModified>{MODIFIED_XML}</LastModified>")
                entries[-1] += "</Contents>"
                place += 1
            else:
                entries.append(f"<CommonPrefixes><Prefix>{key}</Prefix></CommonPrefixes>")
                place = bisect_right(paths, path[: slash + 1] + chr(sys.maxunicode))
        head = f"<KeyCount>{len(entries)}</KeyCount>"
        head += f"<IsTruncated>{str(place < end).lower()}</IsTruncated>"
        if place < end:
            head += f"<NextContinuationToken>{place}</NextContinuationToken>"
        if is_encoded:
            head += "<EncodingType>url</EncodingType>"
        return f"<ListBucketResult>{head}{''.join(entries)}</ListBucketResult>"


def main() -> None:
    buckets = _Buckets(Path(sys.argv[1]), float(sys.argv[2]))
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    threading.Thread(target=buckets.accept, args=[listener], daemon=True).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    for _ in sys.stdin:
        print(json.dumps({**buckets.counts, "server_cpu_seconds": time.process_time()}), flush=True)


if __name__ == "__main__":
    main()
