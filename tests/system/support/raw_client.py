"""A client that speaks the protocol by hand, and so can get it wrong."""

import contextlib
import functools
import importlib.util
import mmap
import os
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

PROTO = Path(__file__).resolve().parents[3] / "proto"
HEADER = struct.Struct("<2sHI")

# Offsets in struct ring.
SUBMITTED, QUEUE, SLOTS, SLOT_SIZE, REQUEST = 0, 192, 512, 64, 8
READY = 2


@functools.cache
def wire():
    with tempfile.TemporaryDirectory() as directory:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTO}"]
        subprocess.run([*protoc, f"--python_out={directory}", "feedd.proto"], check=True)
        spec = importlib.util.spec_from_file_location("feedd_pb2", f"{directory}/feedd_pb2.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def frame(**body):
    packed = wire().Message(**body).SerializeToString()
    return HEADER.pack(b"FD", 1, len(packed)) + packed


class RawClient:
    def __init__(self, daemon, name="feedd.sock"):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(daemon.directory / name))
        self.socket.settimeout(30)
        self.bell = self.file = self.ring = None
        self.submitted = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for resource in (self.socket, self.bell, self.ring, self.file):
            if resource is not None:
                resource.close()

    def send(self, data, *fds):
        socket.send_fds(self.socket, [data], fds)

    def receive(self):
        """The next message but for Notes and Progress, and its descriptors."""
        header, fds, _, _ = socket.recv_fds(self.socket, HEADER.size, 1)
        length, body = HEADER.unpack(header)[2], b""
        while len(body) < length:
            body += (part := self.socket.recv(length - len(body)))
            assert part, "the message was cut short"
        message = wire().Message.FromString(body)
        if message.WhichOneof("body") not in ("notes", "progress"):
            return message, fds
        for fd in fds:
            os.close(fd)
        return self.receive()

    def last_words(self):
        """The text of an Error, after which the daemon must hang up."""
        message, _ = self.receive()
        assert message.HasField("error"), message
        with contextlib.suppress(ConnectionResetError):
            assert self.socket.recv(1) == b""
        return message.error.text

    def send_open(self, folder, body="open", **options):
        request = {"paths": [os.fsencode(folder)], "batch_size": 5, "prefetch": 2, **options}
        self.send_with_root(**{body: request})

    def send_with_root(self, **body):
        root = os.open("/", os.O_PATH | os.O_DIRECTORY)
        try:
            self.send(frame(**body), root)
        finally:
            os.close(root)

    def open(self, folder, **options):
        self.send_open(folder, **options)
        message, _ = self.receive()
        assert message.HasField("opened"), message
        self.layout = message.opened.layout
        self.ring_size = self.layout.first_slot + self.layout.slots * self.layout.slot_size

    def attach(self, size=None):
        self.file = open(os.memfd_create("ring"), "r+b")  # noqa: SIM115
        self.file.truncate(size or self.ring_size)
        self.ring = mmap.mmap(self.file.fileno(), 0)
        self.send(frame(attach={}), self.file.fileno())

    def start(self, folder, **options):
        self.open(folder, **options)
        self.attach()
        _, (bell,) = self.receive()
        self.bell = socket.socket(fileno=bell)

    def queue(self, slot, *, epoch=0, position=0, stride=1, rows=5, flags=0, generation=0):
        at = SLOTS + slot * SLOT_SIZE
        self.ring[at] = 0
        request = (epoch, position, stride, rows, rows, flags, generation)
        struct.pack_into("<QQIIIII", self.ring, at + REQUEST, *request)
        self.ring[QUEUE + self.submitted % 64] = slot
        self.submitted += 1

    def submit(self):
        # Not struct.pack_into, which writes zeroes first.
        with memoryview(self.ring).cast("I") as words:
            words[SUBMITTED] = self.submitted
        self.ring_bell()

    def ring_bell(self):
        # The engine may have found fault with the ring already.
        with contextlib.suppress(BrokenPipeError):
            self.bell.send(b"\0")

    def is_ready(self, slot):
        return self.ring[SLOTS + slot * SLOT_SIZE] == READY

    def slot_offset(self, slot):
        return self.layout.first_slot + slot * self.layout.slot_size

    def ids(self, slot):
        return struct.unpack_from("<5q", self.ring, self.slot_offset(slot) + self.layout.ids_offset)

    def report(self, slot):
        (size,) = struct.unpack_from("<I", self.ring, SLOTS + slot * SLOT_SIZE + 4)
        start = self.slot_offset(slot) + self.layout.report_offset
        return wire().Report.FromString(self.ring[start : start + size])
