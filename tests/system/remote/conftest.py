import os
import socket

import pytest


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    """Other folders may download models. Here, a library that ignores its endpoint must fail."""
    look_up = socket.getaddrinfo

    def look_up_loopback(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"the test tried to reach {host}")
        return look_up(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up_loopback)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HF_ENDPOINT", os.environ["STORAGE_EMULATOR_HOST"])  # a closed port
