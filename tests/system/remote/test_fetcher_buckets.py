"""feedd-fetch on s3:// and gs://."""

import json
import random
import re

import pytest
from fetching import cat, failure, listing, output, run, stat
from object_stores.minio import Keys
from object_stores.proxy import S3
from object_stores.server import Response, xml_error

LARGE = random.Random(0).randbytes(5_000_001)
ODD_NAMES = ["a b", "a+b", "100%", "%2B", "é ü", "q?x=1&y#z", "<&>'\"", "~*(1),;=@$:"]


@pytest.fixture(scope="module")
def data(minio):
    url = f"s3://{minio.bucket()}/data"
    for name, content in {"large": LARGE, "small": b"small", "empty": b"", "sub/x": b"x"}.items():
        minio.put(f"{url}/{name}", content)
    return url


@pytest.fixture(params=["s3", "gs"])
def url(request, data, monkeypatch):
    if request.param == "s3":
        request.getfixturevalue("s3")
    else:
        token = request.getfixturevalue("gcs").new_token()
        monkeypatch.setenv("GOOGLE_OAUTH_ACCESS_TOKEN", token)
    return request.param + data.removeprefix("s3")


def test_objects_are_read_whole(url):
    assert cat(f"{url}/large") == LARGE
    assert cat(f"{url}/small") == b"small"
    assert cat(f"{url}/empty") == b""


def test_a_listing_agrees_with_stat(url):
    entries = listing(url)
    sizes = {name: None if entry["is_folder"] else entry["size"] for name, entry in entries.items()}
    assert sizes == {"large": len(LARGE), "small": 5, "empty": 0, "sub": None}
    lines = output("stat", *(f"{url}/{name}" for name in entries)).splitlines()
    assert list(map(json.loads, lines)) == list(entries.values())
    assert len({entry["version"] for entry in entries.values()}) == 4


def test_a_bucket_is_a_folder(url):
    bucket = url.removesuffix("/data")
    assert stat(bucket)["is_folder"]
    assert list(listing(bucket + "/")) == ["data"]


def test_what_is_missing_is_named(url):
    assert failure("stat", f"{url}/smal") == "ENOENT: no such object or folder"
    assert failure("cat", f"{url}/smal") == "ENOENT: no such object"
    assert failure("list", f"{url}/su").startswith("ENOENT: no such folder")
    for verb in "stat", "cat", "list":
        assert failure(verb, f"{url[:5]}absent/x") == "ENOENT: the bucket absent does not exist"


def test_stat_stops_at_the_first_failure(s3, data):
    result = run("stat", *[f"{data}/small"] * 70, f"{data}/absent", f"{data}/small")
    assert (result.returncode, len(result.stdout.splitlines())) == (2, 70)


def test_odd_keys_are_whole_over_several_pages(s3, minio, tmp_path):
    names = [f"{number} {ODD_NAMES[number % len(ODD_NAMES)]}" for number in range(1100)]
    for name in names:
        (tmp_path / name).write_text(name)
    url = minio.upload(tmp_path, prefix="é +%/d")
    assert sorted(listing(url)) == sorted(names)
    assert len(s3.log) == 2
    for name in names[: len(ODD_NAMES)]:
        assert cat(f"{url}/{name}") == name.encode()


def test_directory_markers_are_left_out(s3, minio):
    url = f"s3://{minio.bucket()}"
    for key in "full/", "full/x", "full/y_$folder$", "bare/":
        minio.put(f"{url}/{key}", b"")
    assert list(listing(f"{url}/full")) == ["x"]
    assert listing(f"{url}/bare") == {}
    assert stat(f"{url}/bare")["is_folder"]


def test_signatures_equal_botocores(s3, use):
    from botocore import auth, awsrequest

    keys = use(Keys("AKIAEXAMPLE", "se/cr+et", "to+ken/=="))
    page = "<ListBucketResult><IsTruncated>true</IsTruncated>"
    page += "<NextContinuationToken>1+/= %2B</NextContinuationToken></ListBucketResult>"
    s3.fail("list-type", Response(200, body=page.encode()))
    s3.fail("", Response(404), forever=True)
    key = "a/../b//" + "".join(ODD_NAMES)
    for verb in "list", "stat", "cat":
        failure(verb, f"s3://bucket/{key}")

    assert s3.log[1].query["continuation-token"] == "1+/= %2B"
    assert s3.log[-1].path == f"/bucket/{key}"
    assert len(s3.log) == 5
    signer = auth.S3SigV4Auth(keys, "s3", "us-east-1")
    for sent in s3.log:
        headers = {name: text for name, text in sent.headers.items() if name.startswith("x-amz")}
        request = awsrequest.AWSRequest(sent.method, s3.url + sent.target, headers)
        request.context["timestamp"] = headers["x-amz-date"]
        canonical = signer.canonical_request(request)
        signature = signer.signature(signer.string_to_sign(request, canonical), request)
        assert sent.headers["Authorization"].endswith(f"Signature={signature}")
        assert headers["x-amz-security-token"] == keys.token


@pytest.mark.parametrize("status", [301, 307, 400])
def test_the_region_is_found_once(serve, minio, data, status):
    s3 = serve(S3(minio, region="eu-north-1", wrong_region_status=status))
    assert cat(f"{data}/large") == LARGE
    assert [request.status for request in s3.log] == [status, 206, 206, 206, 206]


def test_a_wrong_region_that_is_not_named_says_so(s3, data):
    s3.fail("", xml_error(301, "PermanentRedirect", "Use another endpoint."), forever=True)
    assert failure("stat", f"{data}/small").startswith("EINVAL: the region or the endpoint is")


@pytest.mark.parametrize("verb", ["stat", "cat", "list"])
def test_a_refusal_names_its_cause(s3, minio, data, use, verb):
    url = data if verb == "list" else f"{data}/small"
    use(Keys(minio.root.access_key, "wrong"))
    assert re.match("EACCES: .* AWS_ACCESS_KEY_ID .SignatureDoesNotMatch", failure(verb, url))
    use(minio.user())
    assert re.match("EACCES: .* is refused .*AccessDenied", failure(verb, url))
    s3.fail("", xml_error(403, "RequestTimeTooSkewed"), forever=True)
    assert failure(verb, url).startswith("EACCES: this machine's clock")


def test_a_signature_that_has_aged_is_made_anew(s3, data):
    s3.fail("", xml_error(403, "RequestTimeTooSkewed"))
    assert len(cat(f"{data}/small")) == 5


def test_reading_needs_no_right_to_list(s3, minio, data, use):
    use(minio.user(read=[f"{data}/*"]))
    assert stat(f"{data}/small")["size"] == 5
    assert failure("list", data).startswith("EACCES: listing is refused")


def test_a_servers_message_cannot_show_the_token(s3, data, use):
    use(Keys("key", "secret", "hush-hush"))
    s3.fail("", xml_error(403, "AccessDenied", "Bad token hush-hush"), forever=True)
    assert failure("cat", f"{data}/small").endswith("(AccessDenied)")


@pytest.mark.parametrize("bucket", ["", "a@b", "a:1", "a?b", ".."])
def test_a_bucket_cannot_name_another_host(s3, bucket):
    assert failure("cat", f"s3://{bucket}/x") == "EINVAL: the bucket's name is missing or invalid"


@pytest.mark.parametrize(
    ("etag", "count"), [("ab" * 16, 1), ("ab" * 16 + "-2", 1), ("0" * 32 + "-1", 2), ("6f-1", 2)]
)
def test_only_an_md5_is_the_same_version_at_another_endpoint(serve, minio, etag, count):
    page = f"<ListBucketResult><Contents><Key>x</Key><Size>1</Size><ETag>{etag}</ETag>"
    versions = set()
    for _ in range(2):
        s3 = serve(S3(minio))
        s3.fail("list-type", Response(200, body=f"{page}</Contents></ListBucketResult>".encode()))
        s3.fail("x", Response(200, {"ETag": f'"{etag}"'}, b"x"))
        versions |= {listing("s3://bucket")["x"]["version"], stat("s3://bucket/x")["version"]}
    assert len(versions) == count


def test_a_listing_that_goes_in_circles_ends(s3, data):
    page = b"<ListBucketResult><IsTruncated>true</IsTruncated>"
    page += b"<NextContinuationToken>1</NextContinuationToken></ListBucketResult>"
    s3.fail("", Response(200, body=page), forever=True)
    assert failure("list", data) == "EIO: the server's listing does not advance"


def test_an_object_that_google_would_unpack_is_refused(gcs):
    gcs.fail("", Response(200, {"x-goog-stored-content-encoding": "gzip"}, b"text"), forever=True)
    assert "stored with a Content-Encoding" in failure("cat", "gs://bucket/x")
