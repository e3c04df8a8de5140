"""feedd-fetch on http:// and https://."""

import random

import pytest
from fetching import cat, failure, stat
from object_stores.server import Response, make_certificate
from object_stores.static import Static

LARGE = random.Random(0).randbytes(2_500_001)


@pytest.fixture
def files(tmp_path):
    for name, content in {"large.bin": LARGE, "a b.txt": b"small", "empty.txt": b""}.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.fixture
def web(serve, files):
    return serve(Static(files))


@pytest.mark.parametrize("lacks", [None, "head", "ranges", "etag"])
def test_files_are_read_whole(serve, files, lacks):
    web = serve(Static(files, **({lacks: False} if lacks else {})))
    for name, content in {"large.bin": LARGE, "a%20b.txt": b"small", "empty.txt": b""}.items():
        assert cat(f"{web.url}/{name}") == content
        assert stat(f"{web.url}/{name}")["size"] == len(content)
    assert {request.headers["Accept-Encoding"] for request in web.log} == {"identity"}


def test_a_large_file_needs_ranges(serve, files):
    with (files / "huge.bin").open("wb") as file:
        file.truncate(17 << 20)
    web = serve(Static(files, ranges=False))
    assert failure("cat", f"{web.url}/huge.bin").startswith("EIO: the server ignores Range")


def test_versions(web):
    def versions():
        return {stat(f"{web.url}/large.bin?{query}")["version"] for query in ("id=1", "id=2")}

    by_etag = versions()
    web.etag = False
    by_date = versions()
    web.last_modified = False
    assert (len(by_etag), len(by_date), versions()) == (1, 2, {0})
    assert 0 not in by_etag | by_date


def test_folders_are_guessed(web):
    assert stat(f"{web.url}/mds")["is_folder"]
    assert stat(web.url)["is_folder"]
    for name in "absent.tar", "x*", "x{1,2}":
        assert failure("stat", f"{web.url}/{name}") == "ENOENT: no such object (HTTP 404 Not Found)"
    web.fail("v1.0", Response(301, {"Location": "/v1.0/"}))
    assert stat(f"{web.url}/v1.0")["is_folder"]
    assert "braces" in failure("list", web.url).partition("ENOTSUP")[2]


def test_a_file_without_a_suffix_behind_a_link_signed_for_get(serve, files):
    (files / "shard").write_bytes(b"abc")
    web = serve(Static(files, head=False, query="sig=hush"))
    assert stat(f"{web.url}/shard?sig=hush")["size"] == 3
    assert stat(f"{web.url}/shard?sig=wrong")["is_folder"]
    text = failure("cat", f"{web.url}/shard?sig=wrong")
    assert text == "EACCES: access is refused (HTTP 403 Forbidden): a signed link may have expired"


def test_secrets_stay_with_their_origin(serve, web, files):
    front = serve(Static(files, redirect_to=web, query="sig=hush", password="me:p@ss"))
    front.fail("moved", Response(307, {"Location": "large.bin?sig=hush"}), forever=True)
    url = front.url.replace("//", "//me:p%40ss@")
    assert cat(f"{url}/moved.bin?sig=hush") == LARGE
    assert {(sent.target, sent.headers["Authorization"]) for sent in web.log} == {
        ("/large.bin", None)
    }


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("file:///dev/null", "no http or https URL"),
        ("/large.bin?hush", "redirects more than 10 times"),
        ("", "does not say where to"),
    ],
)
def test_bad_redirects(web, location, cause):
    web.fail("", Response(302, {"Location": location}), forever=True)
    assert failure("cat", f"{web.url}/large.bin").endswith(cause)


def test_https_never_leads_to_http(serve, web, files, certificate):
    front = serve(Static(files, redirect_to=web, certificate=certificate))
    assert "from https to http" in failure("cat", f"{front.url}/large.bin")
    assert web.log == []


def test_certificates_are_verified(serve, files, certificate, monkeypatch):
    web = serve(Static(files, certificate=certificate))
    names = list(web.environment())
    for name in names:
        monkeypatch.delenv(name)
    url = f"{web.url}/a b.txt"
    assert failure("cat", url).startswith("EIO: the server's certificate is not trusted")
    for name in set(names) - {"AWS_CA_BUNDLE"}:
        with monkeypatch.context() as patch:
            patch.setenv(name, str(certificate))
            assert cat(url) == b"small"
    monkeypatch.setenv("SSL_CERT_FILE", str(files / "absent.pem"))
    assert failure("cat", url).startswith("EINVAL: the trusted certificates cannot be read")

    other = serve(Static(files, certificate=make_certificate(files, "DNS:another.invalid")))
    assert "certificate is not trusted" in failure("cat", f"{other.url}/a b.txt")


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY"])
def test_proxies(serve, web, files, monkeypatch, variable):
    proxy = serve(Static(files))
    proxy.fail("", Response(200, body=b"proxied"))
    monkeypatch.delenv("http_proxy", raising=False)
    monkeypatch.setenv(variable, proxy.url)
    assert cat(f"{web.url}/a b.txt") == b"small"
    monkeypatch.setenv("no_proxy", "another.invalid")
    assert cat(f"{web.url}/a b.txt") == b"proxied"
    assert proxy.log[0].target == f"{web.url}/a%20b.txt"


def test_only_a_packed_file_may_come_with_an_encoding(web):
    web.fail("", Response(200, {"Content-Encoding": "gzip"}, b"packed"), forever=True)
    assert cat(f"{web.url}/x.json.gz") == b"packed"
    assert "Content-Encoding" in failure("cat", f"{web.url}/x.json")


@pytest.mark.parametrize("content_range", ["bytes 1-3/9", "bytes 0-2/2", "bytes 0-8/9", "0-2/3"])
def test_a_wrong_range_is_never_taken(web, content_range):
    web.fail("", Response(206, {"Content-Range": content_range}, b"abc"))
    assert failure("cat", f"{web.url}/large.bin").startswith("EIO: the server")
