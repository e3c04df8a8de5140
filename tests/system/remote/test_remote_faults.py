"""What goes wrong with a store is either overcome or named, and never skipped as damage."""

import re
import shutil
import time
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import token_files
from daemons import Trainer, wait_for
from loading import contents, ids, load
from object_stores.proxy import S3
from object_stores.records import bytes_in, one_pass, open_shards, write_shards
from object_stores.server import FAULTS, Response, make_certificate, xml_error
from object_stores.static import Static

import feedd

SKIP = {"on_error": "skip"}


def error_of(source, **options):
    """From opening it or from one pass, though damaged samples may be skipped."""
    with pytest.raises(feedd.Error) as caught:
        one_pass(load(source, **{"timeout": 60, **SKIP, **options}))
    return caught.value


def assert_names(error, *patterns):
    for pattern in patterns:
        assert re.search(pattern, str(error), re.IGNORECASE), str(error)


@pytest.fixture
def images(folder, minio, s3):
    return minio.upload(folder)


@pytest.mark.threads
@pytest.mark.parametrize("victim", ["fetcher", "engine"])
def test_a_kill_in_mid_epoch_amid_faults(victim, folder, minio, s3, fetchers, own_daemon):
    """The last image is held back until the kill, so the loader cannot have it already."""
    own_daemon.expects_faults = victim == "engine"
    expected, url = one_pass(load(folder, 2)), minio.upload(folder)
    s3.fail_share(0.05)
    s3.fail("49.ppm", "stall", method="GET", forever=True)
    with load(url, 2, **SKIP) as loader:
        steps = iter(loader)
        batches = contents(next(steps) for _ in range(5))
        (fetchers if victim == "fetcher" else own_daemon.engine).kill()
        s3.heal()
        s3.fail_share(0.05, seed=1)
        assert batches + contents(steps) == expected
        assert loader.stats()["recoveries"] == 1
        wait_for(lambda: len(fetchers.running()) == 1, "the first fetcher to end")


@pytest.mark.threads
def test_every_kind_of_fault_is_overcome(shards, s3, own_daemon):
    """A second request races each one that stalls, long before a timeout would end it."""
    s3.fail(r"[01]\.tar", *FAULTS[:3], method="GET")
    s3.fail(r"2\.tar", *FAULTS[3:6], method="GET")
    s3.fail(r"3\.tar", *FAULTS[6:], method="GET")
    began = time.monotonic()
    assert one_pass(open_shards(shards.remote, **SKIP)) == one_pass(open_shards(shards.local))
    assert {request.fault for request in s3.log} == {None, *FAULTS}
    assert time.monotonic() - began < 20


def test_an_outage_loses_no_batch(folder, images, s3):
    s3.fail("27.ppm", "503", method="GET", forever=True)
    with load(images, 5, timeout=2, **SKIP) as loader:
        steps = iter(loader)
        batches = contents(next(steps) for _ in range(5))
        with pytest.raises(feedd.StorageError) as caught:
            # On a busy machine, so short a timeout may end before the fetcher has given up.
            with suppress(feedd.DaemonError):
                next(steps)
            next(steps)
        assert_names(caught.value, f"{images}/class2/27.ppm", "503|SlowDown")
        s3.heal()
        assert batches + contents(steps) == one_pass(load(folder, 5))


@pytest.mark.parametrize(
    ("change", "cause"),
    [("rewritten", "written to"), ("deleted", "no such|NoSuchKey"), ("refused", "AccessDenied")],
)
def test_an_image_that_changes_in_mid_run(change, cause, folder, images, minio, s3):
    url = f"{images}/class2/27.ppm"
    faults = {
        "rewritten": lambda: minio.put(url, (folder / "class0/00.ppm").read_bytes()),
        "deleted": lambda: minio.delete(url),
        "refused": xml_error(403, "AccessDenied", "Access Denied"),
    }
    s3.fail("27.ppm", faults[change], method="GET", forever=True)
    assert_names(error := error_of(images), url, cause)
    assert isinstance(error, feedd.DataError) and error.path == url


def test_a_cached_object_that_seems_a_folder_once_refused(folder, serve, tmp_path):
    """Its name has no dot, and a table's cell gives no size to compare with."""
    shutil.copy(folder / "class0/00.ppm", tmp_path / "image")
    web = serve(Static(tmp_path))
    cell = {"bytes": None, "path": f"{web.url}/image"}
    kind = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    pq.write_table(pa.table({"image": pa.array([cell], kind)}), path := tmp_path / "a.parquet")
    fields = {"image": feedd.Image()}
    assert one_pass(load(path, fields=fields))
    web.fail("", Response(403), forever=True)
    assert_names(error_of(path, fields=fields), cell["path"], "refused")


def test_a_large_object_that_changes_between_two_ranges(minio, s3, tmp_path):
    """Its size stays, so that only the ETag tells."""
    old, url = token_files.counting([5 << 20]), f"s3://{minio.bucket()}/tokens.bin"
    minio.put(url, token_files.flat(tmp_path / "old", old).read_bytes())
    new = token_files.flat(tmp_path / "new", [old[0] + 1]).read_bytes()
    s3.fail("tokens.bin$", None, lambda: minio.put(url, new), method="GET")
    assert_names(
        error_of(feedd.Tokens(url, seq_len=1 << 14, dtype="uint16")), url, "written to|changed"
    )


@pytest.mark.parametrize("packed", [False, True], ids=["tar", "gzip"])
def test_the_next_job_sees_a_shard_that_changed(packed, minio, s3, tmp_path):
    bucket = minio.bucket()
    for seed in range(2):
        pattern = write_shards(tmp_path, 2, 40, seed, packed)
        url = minio.upload(tmp_path, bucket)
        assert one_pass(open_shards(url + pattern)) == one_pass(open_shards(f"{tmp_path}{pattern}"))


def test_the_next_job_sees_images_that_changed(folder, minio, s3, tmp_path):
    local, bucket = shutil.copytree(folder, tmp_path / "images"), minio.bucket()
    size, url = bytes_in(local), minio.upload(local, bucket)
    before = one_pass(load(url))
    (local / "class4/49.ppm").rename(local / "class0/new.ppm")
    shutil.copy(local / "class0/00.ppm", local / "class1/11.ppm")
    minio.delete(f"{url}/class4/49.ppm")
    minio.upload(local, bucket)
    s3.clear_log()
    assert before != one_pass(load(url)) == one_pass(load(local))
    assert s3.data_bytes < size / 10


def test_what_is_missing_is_named(images, shards, hub, serve, folder, tmp_path):
    missing = "no such|not found|NoSuch|does not exist"
    assert_names(error_of("s3://no-bucket/data"), "no-bucket", "bucket", missing)
    assert_names(error_of(f"{images}/nothing"), f"{images}/nothing", missing)
    assert_names(error_of(shards.remote.replace("0..3", "0..4")), r"/4\.tar", missing)
    assert_names(error_of(f"{hub.upload(folder)}@v2/a.tar"), "revision")
    web = serve(Static(folder))
    assert_names(error_of(f"{web.url}/a.tar"), f"{web.url}/a.tar", f"404|{missing}")
    assert_names(error_of(f"{web.url}/class0/*.ppm"), "list")

    names = ["00.ppm", "01.ppm", "gone.ppm", "03.ppm"]
    (tmp_path / "list.csv").write_text("path\n" + "".join(f"{images}/class0/{n}\n" for n in names))
    assert_names(error_of(tmp_path / "list.csv"), f"{images}/class0/gone.ppm", missing)


def test_a_refusal_is_named(images, minio, hub, folder, use, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert_names(error_of(images), images, "signature")
    use(minio.user())
    assert_names(error_of(images), images, "denied")
    assert_names(error_of(hub.upload(folder, token="hf_secret")), "token")
    assert_names(error_of(hub.upload(folder, token="hf_secret", gated=True)), "gated|restricted")


def test_a_region_that_cannot_be_followed_is_named(images, s3):
    message = "the region 'us-east-1' is wrong; expecting 'eu-west-3'"
    s3.fail("", xml_error(400, "AuthorizationHeaderMalformed", message), forever=True)
    assert_names(error_of(images), images, "region")


@pytest.mark.parametrize("flaw", ["unknown", "for_another_host"])
def test_a_bad_certificate_is_named(flaw, images, minio, serve, tmp_path, monkeypatch):
    name = "IP:127.0.0.1" if flaw == "unknown" else "DNS:other.invalid"
    server = serve(S3(minio, certificate=make_certificate(tmp_path, name)))
    if flaw == "unknown":
        for variable, value in server.environment().items():
            if value == str(server.certificate):
                monkeypatch.delenv(variable)
    assert_names(error_of(images), images, "certificate")
    assert not server.log


def test_a_server_that_is_down_is_named(images, s3):
    s3.stop()
    assert_names(error_of(images), images, "connect")


def test_a_damaged_image_is_still_skipped(images, minio):
    minio.put(f"{images}/class2/27.ppm", b"P6 no image")
    with load(images, 5, **SKIP) as loader:
        assert len(seen := ids(loader)) == 50 and 27 not in seen


def test_no_fetcher_outlives_its_loader(images, s3, fetchers, own_daemon):
    """Though each has a request under way."""
    s3.fail("49.ppm", "stall", method="GET", forever=True)
    with load(images) as loader:
        next(iter(loader))
        assert len(fetchers.running()) == 1
    wait_for(lambda: not fetchers.running(), "a closed loader's fetcher to end", seconds=5)

    with Trainer(f"loader = open_loader({images!r}); print('open')") as trainer:
        assert trainer.says() == "open" and len(fetchers.running()) == 1
        trainer.kill()
    wait_for(lambda: not fetchers.running(), "a killed trainer's fetcher to end", seconds=5)

    error_of(f"{images}/nothing")
    wait_for(lambda: not fetchers.running(), "a refused loader's fetcher to end", seconds=5)
