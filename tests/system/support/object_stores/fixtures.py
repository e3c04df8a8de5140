"""Fixtures for the servers, and the settings that keep every test away from real clouds."""

import os
import socket
from contextlib import ExitStack

import pytest

from .hub import Hub
from .minio import Minio
from .proxy import S3, Gcs
from .server import make_certificate

# Bound, so that the port stays ours, and not listening, so that a connection is refused.
_closed_port = socket.socket()


def hide_clouds():
    """Call it before any SDK is imported, since google-auth reads some variables only then."""
    _closed_port.bind(("127.0.0.1", 0))
    address = f"127.0.0.1:{_closed_port.getsockname()[1]}"
    for name in list(os.environ):
        if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_")):
            del os.environ[name]
    for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "STORAGE_EMULATOR_HOST"):
        os.environ[name] = f"http://{address}"
    for name in ("GCE_METADATA_HOST", "GCE_METADATA_IP"):
        os.environ[name] = address
    os.environ["AWS_EC2_METADATA_DISABLED"] = os.environ["NO_GCE_CHECK"] = "true"
    files = ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG")
    os.environ.update(dict.fromkeys(files, "/nonexistent"))
    unproxied = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    os.environ["no_proxy"] = f"{unproxied},127.0.0.1" if unproxied else "127.0.0.1"


@pytest.fixture
def use(monkeypatch):
    """Puts the variables of a server or of some Keys into the environment."""

    def use(holder):
        for name, value in holder.environment().items():
            if value is None:
                monkeypatch.delenv(name, raising=False)
            else:
                monkeypatch.setenv(name, value)
        return holder

    return use


@pytest.fixture
def serve(use):
    """Leads clients to a server, and stops the server after the test."""
    with ExitStack() as servers:
        yield lambda server: use(servers.enter_context(server))


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def s3(serve, minio):
    """With keys that may do anything."""
    return serve(S3(minio))


@pytest.fixture
def gcs(serve, minio):
    return serve(Gcs(minio))


@pytest.fixture
def hub(serve):
    return serve(Hub())
