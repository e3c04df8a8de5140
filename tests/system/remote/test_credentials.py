"""Where feedd-fetch finds credentials and settings, and how it renews them."""

import json
import re
import time
from datetime import datetime, timedelta, timezone

import pytest
from daemons import wait_for
from fetching import Fetcher, cat, error_of, failure
from object_stores.minio import Keys
from object_stores.proxy import S3
from object_stores.server import Response

NO_KEYS = Keys(None, None)


@pytest.fixture(scope="module")
def url(minio):
    minio.put(url := f"s3://{minio.bucket()}/x", b"x")
    return url


@pytest.fixture
def s3(s3, use):
    use(NO_KEYS)
    return s3


@pytest.fixture
def profiles(tmp_path, monkeypatch):
    def write(config="", credentials=""):
        (tmp_path / ".aws").mkdir(exist_ok=True)
        (tmp_path / ".aws/config").write_text(config)
        (tmp_path / ".aws/credentials").write_text(credentials)

    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("AWS_CONFIG_FILE")
    monkeypatch.delenv("AWS_SHARED_CREDENTIALS_FILE")
    return write


class Command:
    """Prints what it was last given, and logs its argument."""

    def __init__(self, folder):
        self.output, self.log = folder / "output", folder / "log"
        self.words = ["sh", "-c", f'echo "$0" >> {self.log}; cat {self.output}']

    def give(self, keys=None, seconds=None, **more):
        if keys:
            more |= {"Version": 1, "AccessKeyId": keys.access_key}
            more |= {"SecretAccessKey": keys.secret_key, "SessionToken": keys.token}
        if seconds:
            now = datetime.now(timezone(timedelta(hours=-7, minutes=-30)))
            more["Expiration"] = (now + timedelta(seconds=seconds)).isoformat()
        self.output.write_text(json.dumps(more))

    def runs(self):
        return self.log.read_text().split()


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


def as_profile(keys):
    return "".join(
        f"{name.lower()} = {text}\n" for name, text in keys.environment().items() if text
    )


def last_signature(s3):
    """Its access key and its region."""
    found = re.search(r"Credential=(.*?)/\d+/(.*?)/", s3.log[-1].headers.get("Authorization", ""))
    return found and found.groups()


def test_the_order_of_sources(s3, url, use, profiles, command, monkeypatch):
    def signer(credentials):
        cat(url, credentials=credentials)
        return last_signature(s3)

    s3.fail("", Response(200, body=b"x"), forever=True)
    declining = ["sh", "-c", "exit 3"]
    assert signer(declining) is None
    profiles("[default]\nregion = of-profile\n" + as_profile(Keys("config", "s")))
    assert signer(declining) == ("config", "of-profile")
    profiles(
        "[default]\n" + as_profile(Keys("config", "s")),
        "[default]\n" + as_profile(Keys("file", "s")),
    )
    assert signer([]) == ("file", "us-east-1")
    command.give(Keys("command", "s"), Region="of-command")
    assert signer(command.words) == ("command", "of-command")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "default")
    assert signer(command.words) == ("command", "default")
    monkeypatch.setenv("AWS_REGION", "chosen")
    use(Keys("environment\n", "s"))
    assert signer(command.words) == ("environment", "chosen")
    monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
    assert signer(command.words) is None
    assert command.runs() == ["aws", "aws"]


def test_anonymous_access(s3, minio, url):
    minio.put(public := f"s3://{minio.bucket(public=True)}/x", b"public")
    assert cat(public) == b"public"
    assert re.match("EACCES: .* without credentials .* set AWS_ACCESS_KEY_ID", failure("stat", url))


def test_a_named_profile_with_a_long_token(s3, minio, url, profiles, monkeypatch):
    keys = minio.user(read=[url])
    name = "a name that is as long as those which single sign-on makes"
    assert len(keys.token) > 300
    other = as_profile(Keys("other", "s"))
    config = f'[default]\n{other}[profile "{name}"] ; mine\r\n# region = no\n{as_profile(keys)}'
    profiles(f"{config}[{name}]\n{other}")
    monkeypatch.setenv("AWS_PROFILE", name)
    assert cat(url) == b"x"
    monkeypatch.setenv("AWS_PROFILE", "absent")
    assert failure("cat", url).startswith('EINVAL: the AWS profile "absent" is in neither')


@pytest.mark.parametrize(
    "setting",
    [
        "endpoint_url = {}/",
        "services = mine\n[services mine]\nec2 =\n  endpoint_url = x\ns3 =\n  endpoint_url = {}",
    ],
)
def test_a_profiles_endpoint(serve, s3, minio, url, profiles, certificate, monkeypatch, setting):
    secure = serve(S3(minio, certificate=certificate))
    for name in {*secure.environment()} - {*minio.root.environment()}:
        monkeypatch.delenv(name)
    # If the profile were ignored, the request would end here and not at AWS.
    monkeypatch.setenv("https_proxy", s3.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    profiles(f"[default]\nca_bundle = {certificate}\n{setting.format(secure.url)}\n")
    assert cat(url) == b"x"
    assert (len(secure.log), len(s3.log)) == (1, 0)
    monkeypatch.setenv("AWS_ENDPOINT_URL", secure.url)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", s3.url)
    assert cat(url) == b"x"
    assert (len(secure.log), len(s3.log)) == (1, 1)


def test_a_credential_process(s3, minio, url, profiles, command):
    command.give(minio.root)
    profiles(f"[default]\ncredential_process = cat '{command.output}'\n")
    assert cat(url) == b"x"
    profiles("[default]\ncredential_process = sh -c 'echo Log in again. >&2; exit 3'\n")
    assert failure("cat", url) == "EACCES: the AWS profile failed: Log in again."


@pytest.mark.parametrize("setting", ["role_arn", "sso_session"])
def test_a_profile_that_needs_botocore_says_so(s3, url, profiles, setting):
    profiles(f"[default]\n{setting} = x\n")
    assert f"has {setting}, which needs botocore" in failure("cat", url)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo Traceback >&2; echo No luck. >&2; exit 1", "command failed: No luck."),
        ("kill -9 $$", "killed by signal 9"),
        ("echo '{\"AccessKeyId\": hush}'", "output is not JSON with credentials"),
        ('echo \'{"AccessKeyId": "hush"}\'', "lack the secret access key"),
        ('echo \'{"Token": "hush", "Expiration": "soon"}\'', "is no ISO 8601 time"),
        ('printf %s \'{"Token": "hush\\r\\nHost: x"}\'', "an unprintable byte"),
    ],
)
def test_a_failing_command_is_the_cause(s3, url, script, cause):
    text = failure("cat", url, credentials=["sh", "-c", script])
    assert text.endswith(cause) and "hush" not in text
    assert s3.log == []


def test_a_missing_command_is_named(s3, url):
    assert "cannot run /absent for credentials" in failure("cat", url, credentials=["/absent"])


def test_keys_are_renewed_before_they_expire(s3, minio, url, command):
    first, second = (minio.user(read=[url]) for _ in range(2))
    with Fetcher(credentials=command.words) as fetcher:
        command.give(first, seconds=4)
        expiry = time.monotonic() + 4
        assert fetcher.read_all(url, [(0, 1)] * 20) == [b"x"] * 20
        command.give(second, seconds=3600)

        def uses_second():
            return fetcher.read(url) and last_signature(s3)[0] == second.access_key

        wait_for(uses_second, "a renewal", pause=0.05)
    assert max(sent.time for sent in s3.log if first.token in sent.headers.values()) < expiry
    assert len(command.runs()) == 2


@pytest.mark.parametrize("kind", ["STAT", "READ", "LIST"])
def test_keys_are_renewed_once_when_the_server_says_so(s3, minio, url, command, kind):
    command.give(first := minio.user(read=[url]))
    with Fetcher(credentials=command.words) as fetcher:
        fetcher.read(url)
        s3.expired.add(first.access_key)
        command.give(minio.root)
        for _ in range(10):
            fetcher.send(kind, url.removesuffix("/x") if kind == "LIST" else url, length=1)
        assert [error_of(fetcher.receive()) for _ in range(10)] == [None] * 10
    assert len(command.runs()) == 2


def test_keys_that_stay_expired_say_so(s3, minio, url, use):
    s3.expired.add(use(minio.root).access_key)
    assert failure("stat", url).startswith(
        "EACCES: the credentials from AWS_ACCESS_KEY_ID have exp"
    )


def test_a_failed_renewal_is_retried_and_never_turns_anonymous(s3, minio, url, command):
    command.give(first := minio.user(read=[url]))
    words = ["sh", "-c", f"cat {command.output} || exit 3"]
    with Fetcher(credentials=words) as fetcher:
        fetcher.read(url)
        s3.expired.add(first.access_key)
        command.output.unlink()
        fetcher.send("READ", url, length=1)
        time.sleep(0.3)
        command.give(minio.root)
        assert error_of(fetcher.receive()) is None
    assert all("Authorization" in request.headers for request in s3.log)


def test_googles_tokens(gcs, url, command, monkeypatch):
    url = url.replace("s3", "gs", 1)
    assert "set GOOGLE_OAUTH_ACCESS_TOKEN" in failure("cat", url)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", gcs.url.removeprefix("http://"))
    with Fetcher(credentials=command.words) as fetcher:
        for _ in range(2):
            gcs.tokens.clear()
            command.give(Token=gcs.new_token(), seconds=3600)
            assert fetcher.read(url) == b"x"
    monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", "stale")
    text = failure("stat", url, credentials=command.words)
    assert text.startswith("EACCES: access is refused with the credentials from GOOGLE_OAUTH")
    assert command.runs() == ["google", "google"]
