"""botocore's and google-auth's own chains, against servers and commands of these tests."""

import json
import os
import signal
import subprocess
import sys
import time
from datetime import datetime, timezone
from pathlib import Path

import psutil
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from daemons import has_ended, wait_for
from loading import augmented, contents
from object_stores.server import Response, Server
from tokenising import BYTES, stored_texts

import feedd
from feedd import _credentials

COMMAND = [*map(os.fsdecode, _credentials.credentials_command())]
LIFETIME = 4  # seconds
UNCACHED = {"staging": False, "prefetch": 1}


def in_seconds(seconds):
    return datetime.fromtimestamp(time.time() + seconds, timezone.utc).strftime("%FT%TZ")


def run_script(store, *flags):
    command = [COMMAND[0], *flags, COMMAND[1], store]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


class Sts(Server):
    """Exchanges a web identity, as an EKS pod has, for keys that MinIO accepts."""

    def __init__(self, minio, seconds=3600):
        self.minio, self.seconds = minio, seconds
        self.given = []
        super().__init__()

    def environment(self):
        return {"AWS_ENDPOINT_URL_STS": self.url}

    def respond(self, request):
        assert b"WebIdentityToken=pod-token" in request.body
        self.given.append(keys := self.minio.user(read=["*"], list=["*"]))
        parts = {"AccessKeyId": keys.access_key, "SecretAccessKey": keys.secret_key}
        parts |= {"SessionToken": keys.token, "Expiration": in_seconds(self.seconds)}
        body = "".join(f"<{name}>{text}</{name}>" for name, text in parts.items())
        for name in "Credentials", "AssumeRoleWithWebIdentityResult", "Response":
            body = f"<{name}>{body}</{name}>"
        return Response(200, body=body.encode())


@pytest.fixture
def keyless(s3, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return s3


@pytest.fixture
def sts(keyless, serve, minio, monkeypatch, tmp_path):
    (tmp_path / "token").write_text("pod-token")
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/reader")
    return serve(Sts(minio))


@pytest.fixture
def set_process(keyless, monkeypatch, tmp_path):
    """Makes a shell script the profile's credential_process."""

    def set_process(script):
        (path := tmp_path / "process.sh").write_text(script)
        config = f"[default]\nregion = eu-west-3\ncredential_process = sh {path}\n"
        (tmp_path / "config").write_text(config)
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))

    return set_process


@pytest.fixture
def service_account(gcs, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "project_id": "test", "client_email": "a@test.invalid"}
    account |= {"private_key": key.decode(), "token_uri": f"{gcs.url}/token"}
    (path := tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(path))
    return path


def check_renewal(folder, url, store, token_of):
    """Reads until a second token is used. The first must have been given up before its expiry."""

    def tokens():
        return {*map(token_of, store.log)} - {None}

    with augmented(url, 5, **UNCACHED) as loader, augmented(folder, 5) as local:

        def is_renewed():
            assert contents(loader) == contents(local)
            return len(tokens()) > 1

        wait_for(is_renewed, "a new token", pause=0.1)
    assert not any(request.status in (401, 403) for request in store.log)
    for token in tokens():
        times = [request.time for request in store.log if token_of(request) == token]
        assert max(times) - min(times) < LIFETIME


def test_a_web_identity_is_exchanged_again_before_its_keys_expire(sts, s3, minio, folder):
    sts.seconds = LIFETIME
    url = minio.upload(folder)
    check_renewal(folder, url, s3, lambda request: request.headers["x-amz-security-token"])


def test_googles_token_is_renewed_before_it_expires(service_account, gcs, minio, folder):
    gcs.token_seconds = LIFETIME
    url = minio.upload(folder).replace("s3:", "gs:")
    check_renewal(folder, url, gcs, lambda request: request.token)


def test_text_asks_the_library_once_for_all_its_objects(sts, minio, tmp_path):
    (corpus := tmp_path / "corpus").mkdir()
    for name in "abcd":
        (corpus / f"{name}.txt").write_text(name)
    text = feedd.Text(minio.upload(corpus), tokenizer=BYTES, seq_len=1, cache_dir=tmp_path)
    assert stored_texts(text) == [*"abcd"] and len(sts.given) == 1


def test_a_librarys_failure_is_the_loaders_error(service_account, minio, folder):
    service_account.write_text("{")
    with pytest.raises(feedd.Error, match=r"google-auth: .*account\.json"):
        len(augmented(minio.upload(folder).replace("s3:", "gs:")))


def test_the_script_prints_a_process_answer_with_the_region(set_process, monkeypatch):
    keys = {"Version": 1, "AccessKeyId": "a", "SecretAccessKey": "b", "SessionToken": "c"}
    set_process(f"echo '{json.dumps({**keys, 'Expiration': '2999-01-01T02:00:00+02:00'})}'")
    result = run_script("aws", "-Ximporttime")
    expected = {**keys, "Expiration": "2999-01-01T00:00:00Z", "Region": "eu-west-3"}
    assert json.loads(result.stdout) == expected
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "botocore.credentials" in imported and not imported & {"feedd", "numpy"}
    monkeypatch.setenv("AWS_REGION", "us-west-1")
    assert json.loads(run_script("aws").stdout)["Region"] == "us-west-1"


def test_the_script_says_why_a_process_failed(set_process):
    set_process("echo 'log in again' >&2; exit 1")
    result = run_script("aws")
    assert result.returncode == 1 and "log in again" in result.stderr


@pytest.mark.parametrize("flags", [[], ["-S"]], ids=["nothing_found", "not_installed"])
@pytest.mark.parametrize("store", ["aws", "google"])
def test_the_script_may_have_nothing_to_say(store, flags):
    result = run_script(store, *flags)
    assert (result.returncode, result.stdout, result.stderr) == (3, "", "")


def test_the_script_is_not_run_without_the_libraries(tmp_path):
    (tmp_path / "credentials").symlink_to(Path(_credentials.__file__).parent)
    script = "import credentials; print(len(credentials.credentials_command()))"
    for flags, words in (["-S"], "0\n"), ([], "2\n"):
        command = [sys.executable, "-B", *flags, "-c", script]
        assert subprocess.check_output(command, cwd=tmp_path, text=True) == words


def test_the_script_ends_a_process_that_hangs(set_process, tmp_path):
    set_process(f"echo $$ >{tmp_path}/pid.new; mv {tmp_path}/pid.new {tmp_path}/pid; exec sleep 60")
    with subprocess.Popen([*COMMAND, "aws"], stderr=subprocess.PIPE, text=True) as script:
        wait_for((tmp_path / "pid").exists, "the process")
        process = psutil.Process(int((tmp_path / "pid").read_text()))
        script.send_signal(signal.SIGALRM)  # as its own timer does
        assert script.stderr.read() == "botocore gave no credentials within 30 s\n"
    assert script.returncode == 1
    wait_for(lambda: has_ended(process), "the process to end")
