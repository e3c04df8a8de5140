"""How libfeedd starts, feeds and replaces the fetcher."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from daemons import PROGRAM_SOURCES, build_under_test, program, wait_for
from loading import augmented, contents, load
from object_stores.static import Static
from shards import TEXT, keys, text_tar

import feedd


@pytest.fixture
def shards(tmp_path):
    for number in range(3):
        text_tar(tmp_path / "site" / f"{number}.tar", [f"{number}-{key}" for key in range(20)])
    return tmp_path / "site"


@pytest.fixture
def inspect_with(tmp_path):
    """Runs a copy of feedctl, whose feedd-fetch is that shell script. None for no such program."""

    def inspect(script, source):
        (folder := tmp_path / "bin").mkdir(exist_ok=True)
        shutil.copy(program("feedctl"), folder)
        if script is not None:
            (folder / "feedd-fetch").write_text(f"#!/bin/sh\necho >>{tmp_path}/starts\n{script}")
            (folder / "feedd-fetch").chmod(0o755)
        (starts := tmp_path / "starts").write_text("")
        command = [folder / "feedctl", "inspect", source]
        environment = {**os.environ, "PATH": str(folder)}
        result = subprocess.run(command, env=environment, capture_output=True, text=True)
        return result, len(starts.read_text())

    return inspect


@pytest.mark.plain_build_only
def test_a_c_program_finds_the_fetcher_beside_the_library(folder, minio, s3, tmp_path):
    stage = build_under_test() / "stage"
    flags = [f"-I{stage}/include", f"-L{stage}/lib", f"-Wl,-rpath,{stage}/lib", "-lfeedd"]
    source = PROGRAM_SOURCES / "use_library.c"
    subprocess.run(["cc", "-o", tmp_path / "use", source, *flags], check=True)
    for scenario in "next", "poll", "fork":
        command = [tmp_path / "use", minio.upload(folder), scenario]
        subprocess.run(command, env={**os.environ, "PATH": ""}, check=True)


def test_local_files_need_no_fetcher(inspect_with, shards):
    result, starts = inspect_with("exit 1", shards / "0.tar")
    assert (result.returncode, starts) == (0, 0)


@pytest.mark.parametrize(
    ("script", "tries", "complaint"),
    [
        (None, 0, "needs the feedd-fetch program, which is neither beside the library nor on"),
        ("echo 'no libcurl.so.4' >&2; exit 127", 1, "such as libcurl: no libcurl.so.4"),
        ("echo 'bad setting' >&2; exit 22", 1, "did not start (status 22): bad setting"),
        ("echo 'last words' >&2", 10, "gave up after losing feedd-fetch 10 times in a row"),
    ],
)
def test_a_fetcher_that_cannot_run_is_a_clear_error(
    inspect_with, serve, shards, daemon, script, tries, complaint
):
    result, starts = inspect_with(script, f"{serve(Static(shards)).url}/0.tar")
    assert result.returncode == 1 and complaint in result.stderr
    assert starts == tries and (tries < 10 or "last words" in result.stderr)
    assert daemon.status()["engine_failures"] == 0


def test_a_secret_reaches_only_the_fetchers_input(start_daemon, serve, shards, fetchers):
    daemon = start_daemon()
    site = serve(Static(shards, query="sig=SECRET/", password="me:SECRET"))
    source = f"{site.url.replace('://', '://me:SECRET@')}/{{0..2}}.tar?sig=SECRET/#SECRET"
    with load(source, fields=TEXT, timeout=50) as loader:
        assert contents(loader) == contents(load(shards / "{0..2}.tar", fields=TEXT))
        (fetcher,) = fetchers.running()
        words = fetcher.cmdline()
        assert words[1:4] == ["serve", "--patience", "40.000"]
        shown = [words, daemon.status(), daemon.caches(), daemon.log, loader.state_dict()]
    assert "SECRET" not in str(shown) and f"{site.url}/" in str(shown)
    cache = Path(os.environ["FEEDD_CACHE_DIR"])
    assert not any(b"SECRET" in path.read_bytes() for path in cache.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("sources", "complaint"),
    [
        (["{}/0.tar?id=SECRET1", "{}/1.tar", "{}/0.tar?id=SECRET2"], "0.tar is given twice"),
        (["{}/0.tar", "{}/0.tar#SECRET"], "0.tar is given twice"),
        (["s3://key:SECRET/x@bucket/0.tar"], "^s3://bucket/0.tar: give its credentials in the env"),
        (["http://me:SECRET/x@127.0.0.1:1/0.tar"], "^http://127.0.0.1:1/0.tar: percent-encode"),
    ],
)
def test_urls_that_would_be_misread_are_refused(serve, shards, sources, complaint):
    site = serve(Static(shards))
    with pytest.raises(feedd.SpecError, match=complaint) as raised:
        keys([source.format(site.url) for source in sources])
    assert "SECRET" not in str(raised.value) and site.log == []


def test_the_same_url_may_be_given_twice(serve, shards):
    url = f"{serve(Static(shards, query='a=b')).url}/0.tar?a=b"
    mix = feedd.Mix([(url, 1), (url, 1)])
    assert len(keys(mix)) == 40


def test_a_local_manifest_may_list_urls(serve, folder, tmp_path):
    site = serve(Static(folder))
    names = sorted(path.relative_to(folder) for path in folder.rglob("*.ppm"))
    for name, root in ("near", folder), ("far", site.url):
        rows = [f"{root}/{name},{name.parent}\n" for name in names]
        (tmp_path / f"{name}.csv").write_text("path,label\n" + "".join(rows))
    with augmented(tmp_path / "far.csv") as loader:
        assert contents(loader) == contents(augmented(tmp_path / "near.csv"))
        assert loader.stats()["recoveries"] == 0


def test_a_fetcher_may_be_killed_any_number_of_times(start_daemon, s3, minio, folder, fetchers):
    daemon = start_daemon()
    options = {"batch_size": 1, "prefetch": 1, "staging": False}
    batches = []
    with augmented(minio.upload(folder), **options) as loader:
        for batch in loader:
            batches += contents([batch])
            if len(batches) % 4 == 0:
                fetchers.kill()
        assert loader.stats()["recoveries"] > 10
        assert not any(engine["trial"] for engine in daemon.status()["engines"])
    assert batches == contents(augmented(folder, **options))
    assert daemon.status()["engine_failures"] == 0


def test_the_fetcher_is_no_child_and_ends_with_the_loader(serve, shards, fetchers):
    with load(f"{serve(Static(shards)).url}/0.tar", fields=TEXT) as loader:
        len(loader)
        (fetcher,) = fetchers.running()
        assert fetcher not in psutil.Process().children()
    wait_for(lambda: not fetchers.running(), "the fetcher to end")


def test_a_caller_with_no_standard_streams_that_ignores_sigchld(serve, shards):
    script = f"""
import os, signal, feedd
TEXT = {{"txt": feedd.Str()}}
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
url = "{serve(Static(shards)).url}/0.tar"
loader = feedd.Loader(url, batch_size=5, output="numpy", fields=TEXT)
os.closerange(0, 3)
os._exit(sum(len(batch.ids) for batch in loader))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 20
