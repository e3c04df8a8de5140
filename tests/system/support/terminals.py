"""A program in an emulated terminal, and a daemon that gives the answers that a test invents."""

import fcntl
import os
import select
import socket
import struct
import subprocess
import termios
import threading
import time

import pyte
from raw_client import HEADER, frame

OTHER_SCREEN = 1049 << 5  # as pyte keeps private modes


class Terminal:
    def __init__(self, *command, columns=130, lines=30, **variables):
        self.master, self.slave = os.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.screen, self.received = pyte.Screen(columns, lines), b""
        self.stream = pyte.ByteStream(self.screen)
        self.resize(columns, lines)
        variables = {"TERM": "xterm", "LC_ALL": "C.UTF-8", "NO_COLOR": "", **variables}
        files = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        # A shell's background job inherits an ignored SIGINT.
        command = ["env", "--default-signal", "setsid", "--ctty", *map(str, command)]
        self.process = subprocess.Popen(command, env=os.environ | variables, **files)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
        assert b"Sanitizer" not in self.received and b"runtime error" not in self.received

    def resize(self, columns, lines):
        self.screen.resize(lines, columns)
        self.screen.erase_in_display(2)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read(self):
        """Only once, since a program may draw faster than pyte can follow."""
        if select.select([self.master], [], [], 0.02)[0]:
            self.received += (data := os.read(self.master, 1 << 16))
            self.stream.feed(data)

    @property
    def lines(self):
        """Each cell is one item, and a wide character's second is empty."""
        rows = (self.screen.buffer[y] for y in range(self.screen.lines))
        return ["".join(row[x].data for x in range(self.screen.columns)).rstrip() for row in rows]

    def is_drawn(self):
        """Whether a frame has arrived whole, down to its last line."""
        return self.screen.cursor.y == self.screen.lines - 1

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not (result := condition()):
            assert time.monotonic() < deadline, "\n".join(self.lines)
            self.read()
        return result

    def shows(self, *words):
        """Waits for a line with all of them, and gives its number."""

        def matches():
            return [y for y, line in enumerate(self.lines) if all(word in line for word in words)]

        return self.until(matches)[0]

    def is_taken(self):
        is_raw = not termios.tcgetattr(self.slave)[3] & (termios.ECHO | termios.ICANON)
        return is_raw and self.screen.cursor.hidden and OTHER_SCREEN in self.screen.mode

    def is_restored(self):
        wraps = pyte.modes.DECAWM in self.screen.mode
        is_ours = self.screen.cursor.hidden or OTHER_SCREEN in self.screen.mode
        return termios.tcgetattr(self.slave) == self.modes and wraps and not is_ours

    def exit_status(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode


class InventedDaemon:
    """Answers the nth query, from 1, with the Status `answer(n)`, a second after the last."""

    def __init__(self, directory, answer):
        self.answer, self.queries = answer, 0
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(directory / "admin.sock"))
        self.listener.listen()
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def serve(self):
        while True:
            try:
                connection, _ = self.listener.accept()
            except OSError:
                return
            with connection:
                try:
                    self.reply(connection)
                except (ConnectionError, struct.error):
                    continue

    def reply(self, connection):
        connection.recv(HEADER.unpack(connection.recv(HEADER.size))[2], socket.MSG_WAITALL)
        self.queries += 1
        clock = {"uptime_seconds": self.queries, "now_ns": self.queries * 10**9}
        connection.sendall(frame(status={"whole_node": True, **clock, **self.answer(self.queries)}))

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()
