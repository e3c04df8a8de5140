"""Each kind of URL, and each kind of web server, gives a local copy's bytes."""

import json

import pytest
from loading import augmented
from object_stores.proxy import S3
from object_stores.records import one_pass, open_shards
from object_stores.static import Static


@pytest.fixture
def expected(shards):
    return one_pass(open_shards(shards.local))


def test_s3_over_tls_in_another_region(shards, expected, minio, serve, certificate):
    s3 = serve(S3(minio, certificate=certificate, region="ap-south-1"))
    assert one_pass(open_shards(shards.remote.replace("{0..3}", "*"))) == expected
    assert s3.log[0].status == 301


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_public_bucket_needs_no_credentials(scheme, folder, minio, s3, gcs, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    url = minio.upload(folder, minio.bucket(public=True)).replace("s3", scheme, 1)
    assert one_pass(augmented(url)) == one_pass(augmented(folder))
    used, unused = (s3, gcs) if scheme == "s3" else (gcs, s3)
    assert not unused.log and not any("Authorization" in request.headers for request in used.log)


def test_gcs_with_google_auths_token(shards, expected, gcs, tmp_path, monkeypatch):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "a@b.invalid", "project_id": "test"}
    account |= {"private_key": key.decode(), "token_uri": f"{gcs.url}/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    assert one_pass(open_shards(shards.remote.replace("s3:", "gs:"))) == expected
    assert {request.token for request in gcs.data_log} == gcs.tokens


def test_a_private_repository_whose_links_expire(shards, expected, hub, monkeypatch):
    url = hub.upload(shards.folder, revision="refs/convert/parquet", token="hf_secret")
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    hub.fail("/resolve/", "429")
    hub.cdn.fail("", None, hub.cdn.expire_links)
    assert one_pass(open_shards(f"{url}/*.tar")) == expected
    assert 403 in [request.status for request in hub.cdn.log]


def test_a_folder_of_small_files_on_the_hub(folder, hub):
    hub.page_size = 4
    assert one_pass(augmented(hub.upload(folder))) == one_pass(augmented(folder))


@pytest.mark.parametrize(
    "habit",
    [{}, {"etag": False, "head": False}, {"etag": False, "last_modified": False}],
    ids=["usual", "no_etag_or_head", "no_version"],
)
def test_web_servers(habit, shards, expected, serve, certificate):
    server = serve(Static(shards.folder, certificate=certificate, **habit))
    assert one_pass(open_shards(server.url + shards.pattern)) == expected


def test_a_web_server_that_ignores_ranges(shards, expected, serve):
    server = serve(Static(shards.folder, ranges=False))
    assert one_pass(open_shards(server.url + shards.pattern)) == expected


def test_secrets_go_to_their_own_origin_only(shards, expected, serve):
    other = serve(Static(shards.folder))
    first = serve(Static(None, query="sig=a%2Bb&se=1", password="me:pw", redirect_to=other))
    url = f"{first.url.replace('//', '//me:pw@')}{shards.pattern}?{first.query}"
    assert one_pass(open_shards(url)) == expected
    assert not any("Authorization" in request.headers or request.query for request in other.log)
