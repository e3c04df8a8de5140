"""The tests' own servers, as the stores' own clients see them."""

import http.client
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import botocore.config
import botocore.exceptions
import botocore.session
import pytest
from object_stores.proxy import S3, Proxy
from object_stores.server import FAULTS
from object_stores.static import Static

pytestmark = pytest.mark.plain_build_only

FILES = {"README.md": b"text", "data/a b+é%.bin": bytes(range(256)), "data/deep/c.json": b"{}"}


@pytest.fixture
def files(tmp_path):
    for name, content in FILES.items():
        (path := tmp_path / "files" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    return tmp_path / "files"


def get(server, target, **headers):
    with closing(http.client.HTTPConnection("127.0.0.1", server.port, timeout=0.5)) as connection:
        connection.request("GET", target, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def s3_client():
    config = botocore.config.Config(retries={"total_max_attempts": 2})
    return botocore.session.Session().create_client("s3", "us-east-1", config=config)


def test_botocore_follows_the_region_over_tls_and_meets_policies(
    minio, serve, use, certificate, files
):
    s3 = serve(S3(minio, certificate=certificate, region="eu-west-1"))
    minio.upload(files, bucket := minio.bucket(), prefix="")
    keys = use(minio.user(read=[f"{bucket}/data/*"], list=[bucket]))
    client = s3_client()
    assert [entry["Key"] for entry in client.list_objects_v2(Bucket=bucket)["Contents"]] == [*FILES]
    part = client.get_object(Bucket=bucket, Key="data/a b+é%.bin", Range="bytes=3-5")
    assert part["Body"].read() == b"\3\4\5"
    assert [request.status for request in s3.log] == [301, 200, 206]
    assert ([request.range for request in s3.data_log], s3.data_bytes) == ([(3, 6)], 3)
    with pytest.raises(botocore.exceptions.ClientError, match="AccessDenied"):
        client.get_object(Bucket=bucket, Key="README.md")
    s3.expired.add(keys.access_key)
    with pytest.raises(botocore.exceptions.ClientError, match="ExpiredToken"):
        client.list_objects_v2(Bucket=bucket)


def test_gcs_takes_valid_tokens_and_lets_anyone_read_a_public_bucket(minio, gcs, files):
    path = f"{minio.upload(files).removeprefix('s3:/')}/README.md"
    assert get(gcs, path, Authorization=f"Bearer {gcs.new_token()}") == (200, b"text")
    assert get(gcs, path, Authorization="Bearer other")[0] == 401
    assert get(gcs, path)[0] == 403
    public = minio.upload(files, minio.bucket(public=True)).removeprefix("s3:/")
    assert get(gcs, f"{public}/README.md") == (200, b"text")


def test_each_fault_reaches_the_client(serve, files):
    proxy = serve(Proxy(serve(Static(files))))
    proxy.fail("README", *FAULTS)
    assert [get(proxy, "/README.md")[0] for _ in range(3)] == [429, 503, 500]
    for error in ConnectionResetError, http.client.IncompleteRead, TimeoutError, TimeoutError:
        with pytest.raises(error):
            get(proxy, "/README.md")
    proxy.latency, start = 0.05, time.monotonic()
    assert get(proxy, "/README.md", Range="bytes=1-2") == (206, b"ex")
    assert time.monotonic() - start >= 0.05


def browse_the_hub(cache):
    """For a new process, since the library reads HF_ENDPOINT only when it is imported."""
    import huggingface_hub
    from huggingface_hub import errors

    api = huggingface_hub.HfApi(token="hf_secret")
    assert api.endpoint.startswith("http://127.0.0.1:")
    repo = {"repo_id": "owner/name", "repo_type": "dataset", "revision": "refs/convert/parquet"}
    tree = {entry.path: entry for entry in api.list_repo_tree(recursive=True, **repo)}
    assert set(tree) == {*FILES, "data", "data/deep"}
    assert len(list(api.list_repo_tree(path_in_repo="data", **repo))) == 2
    assert api.get_paths_info(paths=["README.md"], **repo) == [tree["README.md"]]
    for name, content in FILES.items():
        path = Path(api.hf_hub_download(filename=name, cache_dir=cache / "found", **repo))
        assert path.read_bytes() == content and api.repo_info(**repo).sha in path.parts
        entry = tree[name]
        assert path.resolve().name == (entry.lfs.sha256 if entry.lfs else entry.blob_id)
    for error, change in [
        (errors.EntryNotFoundError, {"filename": "missing"}),
        (errors.RevisionNotFoundError, {"revision": "missing"}),
        (errors.RepositoryNotFoundError, {"token": "hf_other"}),
        (errors.HfHubHTTPError, {"token": False}),
    ]:
        with pytest.raises(error):
            api.hf_hub_download(**{"filename": "README.md", **repo, **change}, cache_dir=cache)


def test_the_hubs_own_client_lists_and_downloads(hub, files, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    hub.upload(files, revision="refs/convert/parquet", token="hf_secret")
    hub.page_size = 2
    hub.fail("cursor", "429")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(browse_the_hub, tmp_path).result()
    assert [request.status for request in hub.log[:4]] == [200, 429, 200, 200]
    assert hub.cdn.data_bytes == 256
