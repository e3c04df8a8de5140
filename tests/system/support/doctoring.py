"""Trainers for feedctl doctor to watch, and ways to ask it."""

import contextlib
import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from daemons import feedctl
from PIL import Image

from feedd import transforms

THUMBNAIL = transforms.Resize((8, 8))


def doctor(*arguments, **options):
    result = feedctl("doctor", *arguments, **options)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def report(*arguments, **options):
    return json.loads(doctor("--json", *arguments, **options))


def streams(report):
    return [stream for window in report["windows"] for stream in window["streams"]]


def verdicts(report):
    return [stream["verdict"]["id"] for stream in streams(report)]


def _watch(seconds, idle):
    """Watches for longer if it is told to, as a user would, but `idle` streams take no steps."""
    while True:
        found = report("--seconds", seconds)
        if verdicts(found).count("too_few_steps") <= idle or seconds > 5:
            return found
        seconds *= 2


def expect(*wanted):
    """Gives a report with those verdicts, once most windows have them. A hiccup can spoil one."""
    right, wrong = 0, []
    while right <= len(wrong):
        found = _watch(0.4 * (1 + len(wrong)), idle=wanted.count("too_few_steps"))
        if verdicts(found) == list(wanted):
            right += 1
        else:
            wrong.append(verdicts(found))
            assert len(wrong) < 3, f"{wrong}, the last in {json.dumps(found, indent=1)}"
    return found


def verdict(report):
    (stream,) = streams(report)
    return stream["verdict"]


def write_photos(folder, name="{}.jpg"):
    """Each takes milliseconds to decode."""
    folder.mkdir(parents=True)
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)
    Image.fromarray(pixels).save(first := folder / name.format(0), quality=95, progressive=True)
    for index in range(1, 64):
        os.link(first, folder / name.format(index))
    return folder.parent


def add_huge_photo(path):
    """In CMYK, so that no seek table or baseline copy makes later epochs fast."""
    Image.new("CMYK", (2000, 2000)).save(path, progressive=True)


@contextlib.contextmanager
def training(loader, step=lambda: None):
    """Takes batches in a thread, from before the block begins until it ends."""
    begun, ended = threading.Event(), threading.Event()

    def train():
        try:
            while True:
                for _ in loader:
                    begun.set()
                    step()
                    if ended.is_set():
                        return
        finally:
            begun.set()

    with ThreadPoolExecutor(1) as thread:
        trainer = thread.submit(train)
        begun.wait()
        try:
            yield
        finally:
            ended.set()
            trainer.result()
            if hasattr(loader, "close"):
                loader.close()


def sleeping(seconds):
    return lambda: time.sleep(seconds)
