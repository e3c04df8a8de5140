"""Runs feedd-fetch by itself: from a shell, or on a socket as an engine would."""

import errno
import json
import subprocess

import pytest
from daemons import program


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
