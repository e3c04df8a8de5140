"""One tenant's copies of objects never serve another."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from daemons import program
from object_stores.records import bytes_in
from users import Session, User, copy_programs, run_as_root

ALICE, BOB = User(61001), User(61002)


@pytest.fixture
def site(monkeypatch):
    """A folder that all may enter, with the programs."""
    with tempfile.TemporaryDirectory(prefix="feedd-test-") as name:
        os.chmod(name, 0o755)
        copy_programs(name)
        shutil.copy(program("feedd-fetch"), name)
        monkeypatch.setenv("PATH", name, prepend=":")
        yield Path(name)


def test_each_tenant_fetches_for_itself(site, folder, minio, s3, use, fetchers, start_daemon):
    start_daemon("--cache-dir", site / "cache").directory.chmod(0o711)
    url = minio.upload(folder)
    with Session(ALICE, site) as alice:
        assert alice.count(url) == 50
        assert [fetcher.uids().real for fetcher in fetchers.running()] == [ALICE.uid]
        s3.clear_log()
        with Session(BOB, site) as bob:
            assert bob("feedctl('cache')")["caches"] == []
            assert bob.count(url) == 50 and s3.data_bytes >= bytes_in(folder)
        use(minio.user())
        with Session(BOB, site) as bob:
            assert "denied" in bob.count(url).lower()
    files = [path for path in (site / "cache").rglob("*") if path.is_file()]
    assert {path.stat().st_uid for path in files} >= {ALICE.uid, BOB.uid}
    assert not any(path.stat().st_mode & 0o077 for path in files if path.stat().st_uid)


run_as_root(globals())
