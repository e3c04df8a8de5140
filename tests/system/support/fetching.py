"""Runs feedd-fetch by itself: from a shell, or on a socket as an engine would."""

import errno
import itertools
import json
import mmap
import os
import socket
import subprocess

import pytest
from daemons import program
from raw_client import HEADER, frame, wire


def command(verb, patience=None, credentials=()):
    words = [program("feedd-fetch"), verb]
    if patience is not None:
        words += ["--patience", str(patience)]
    return words + [f"--credentials={word}" for word in credentials]


def run(verb, *urls, **options):
    text = "\0".join(urls).encode()
    return subprocess.run(command(verb, **options), input=text, capture_output=True, timeout=60)


def output(verb, *urls, **options):
    result = run(verb, *urls, **options)
    if result.returncode or result.stderr:
        pytest.fail(f"exit status {result.returncode}: {result.stderr.decode()}")
    return result.stdout


def cat(url, **options):
    return output("cat", url, **options)


def stat(url, **options):
    return json.loads(output("stat", url, **options))


def listing(url, **options):
    """By name."""
    entries = [json.loads(line) for line in output("list", url, **options).splitlines()]
    by_name = {entry["name"]: entry for entry in entries}
    assert len(by_name) == len(entries)
    return by_name


def failure(verb, url, **options):
    """As "ENOENT: no such object"."""
    result = run(verb, url, **options)
    text = result.stderr.decode()
    assert result.returncode > 0, text
    assert text.count("\n") == 1, text
    return f"{errno.errorcode[result.returncode]}: {text.strip()}"


def error_of(reply):
    """As failure() gives it, or None."""
    return f"{errno.errorcode[reply.error.code]}: {reply.error.text}" if reply.error.code else None


class Fetcher:
    """`feedd-fetch serve`, with the test as its engine."""

    BUFFER_SIZE = 64 << 20

    def __init__(self, secrets=(), **options):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(30)
        self.replies = self.socket.makefile("rb")
        self.traffic = None
        with theirs:
            self.process = subprocess.Popen(
                [
                    "bash",
                    "-c",
                    f'exec "$@" 3<&{theirs.fileno()}',
                    "-",
                    *command("serve", **options),
                ],
                stdin=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
            )
        with self.process.stdin:
            self.process.stdin.write("".join(f"{secret}\0" for secret in secrets).encode())
        assert self.process.wait() == 0
        with open(os.memfd_create("buffer"), "r+b") as file:
            file.truncate(self.BUFFER_SIZE)
            self.buffer = mmap.mmap(file.fileno(), 0)
            message = frame(object_buffer={"size": self.BUFFER_SIZE})
            socket.send_fds(self.socket, [message], [file.fileno()])

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        assert self.close() == ""

    def close(self):
        """Waits for it to exit, and gives its last words, such as a sanitizer's."""
        self.replies.close()
        self.socket.close()
        with self.process.stderr:
            return self.process.stderr.read().decode()

    def send(self, kind, url, **more):
        self.socket.sendall(frame(object_request={"kind": kind, "url": url.encode(), **more}))

    def receive(self):
        length = HEADER.unpack(self.replies.read(HEADER.size))[2]
        reply = wire().Message.FromString(self.replies.read(length)).object_reply
        self.traffic = reply.traffic
        return reply

    def ask(self, kind, url, **more):
        self.send(kind, url, **more)
        return self.receive()

    def read_all(self, url, ranges):
        """The bytes of each (offset, length), which are all asked for at once."""
        starts = [0, *itertools.accumulate(length for _, length in ranges)]
        for index, (offset, length) in enumerate(ranges):
            self.send(
                "READ", url, id=index, offset=offset, length=length, buffer_offset=starts[index]
            )
        results = {}
        for _ in ranges:
            reply = self.receive()
            assert error_of(reply) is None
            (offset, length), start = ranges[reply.id], starts[reply.id]
            count = max(0, min(length, reply.object.size - offset))
            results[reply.id] = self.buffer[start : start + count]
        return [results[index] for index in range(len(ranges))]

    def read(self, url, offset=0, length=1 << 20):
        return self.read_all(url, [(offset, length)])[0]
