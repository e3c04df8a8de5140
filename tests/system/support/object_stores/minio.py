"""MinIO: a real S3 server, which checks signatures and policies."""

import http.client
import io
import itertools
import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import tarfile
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlencode

import pytest
from daemons import wait_for


@dataclass(frozen=True)
class Keys:
    access_key: str
    secret_key: str
    token: str | None = None

    def environment(self):
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_SESSION_TOKEN": self.token,
        }

    def sign(self, method, url, headers=(), body=b"", service="s3"):
        """Gives the headers with botocore's signature among them."""
        from botocore import auth, awsrequest  # slow to import, and most tests do without

        request = awsrequest.AWSRequest(method, url, dict(headers), body)
        signer = auth.S3SigV4Auth if service == "s3" else auth.SigV4Auth
        signer(self, service, "us-east-1").add_auth(request)
        return dict(request.headers)


def _policy(actions, resources, **more):
    arns = [f"arn:aws:s3:::{resource}" for resource in resources]
    return {"Effect": "Allow", "Action": actions, "Resource": arns, **more}


def _document(*statements):
    return json.dumps({"Version": "2012-10-17", "Statement": statements})


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Minio:
    def __init__(self, folder):
        if not shutil.which("minio"):
            pytest.fail("minio is not on the PATH: ./dev installs it if it finds micromamba")
        self.root = Keys("feedd-test-root", secrets.token_hex(20))
        self.port = _free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._numbers = itertools.count()
        environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "MINIO_ROOT_USER": self.root.access_key,
            "MINIO_ROOT_PASSWORD": self.root.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CI_CD": "on",  # allocates little memory ahead
            "MINIO_API_REQUESTS_MAX": "1024",
            "MINIO_API_ODIRECT": "off",
        }
        # It must not outlive a test run that is killed.
        command = ["setpriv", "--pdeathsig", "KILL", "minio", "server", folder / "data", "--quiet"]
        command += ["--address", f"127.0.0.1:{self.port}"]
        self._log = folder / "log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        wait_for(self._is_ready, "MinIO", seconds=60, pause=0.05)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.kill()
        self._process.wait()

    def _is_ready(self):
        assert self._process.poll() is None, self._log.read_text()
        try:
            return self._request("GET", "/")[0] == 200
        except ConnectionError:
            return False

    def _request(self, method, target, body=b"", headers=(), service="s3"):
        headers = self.root.sign(method, self.url + target, headers, body, service)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def _call(self, *arguments, **options):
        status, body = self._request(*arguments, **options)
        assert status < 300, body
        return body

    def bucket(self, name=None, public=False):
        """Makes one, and gives its name."""
        name = name or f"bucket{next(self._numbers)}"
        self._call("PUT", f"/{name}")
        if public:
            actions = ["s3:GetObject", "s3:ListBucket"]
            statement = _policy(actions, [name, f"{name}/*"], Principal={"AWS": ["*"]})
            self._call("PUT", f"/{name}?policy=", _document(statement).encode())
        return name

    def put(self, path, content):
        """Here and below, a path is BUCKET/KEY, with or without s3:// before it."""
        self._call("PUT", "/" + quote(path.removeprefix("s3://")), content)

    def delete(self, path):
        self._call("DELETE", "/" + quote(path.removeprefix("s3://")))

    def upload(self, folder, bucket=None, prefix="data"):
        """Copies a folder's files in one request, by default to a new bucket. Gives their URL."""
        bucket = bucket or self.bucket()
        with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", dereference=True) as tar:
            for path in filter(Path.is_file, folder.rglob("*")):
                tar.add(path, str(prefix / path.relative_to(folder)))
        unpack = {"X-Amz-Meta-Snowball-Auto-Extract": "true"}
        self._call("PUT", f"/{bucket}/upload.tar", packed.getvalue(), unpack)
        return f"s3://{bucket}/{prefix}".rstrip("/")

    def user(self, read=(), list=()):
        """Temporary keys that may read those paths, such as "bucket/*", and list those buckets."""
        statements = [
            _policy(["s3:GetObject"], [path.removeprefix("s3://") for path in read] or ["none/*"]),
            _policy(["s3:ListBucket"], list or ["none"]),
        ]
        form = {"Action": "AssumeRole", "Version": "2011-06-15", "Policy": _document(*statements)}
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        answer = self._call("POST", "/", urlencode(form).encode(), headers, service="sts").decode()
        names = ("AccessKeyId", "SecretAccessKey", "SessionToken")
        return Keys(*(re.search(f"<{name}>(.*?)<", answer)[1] for name in names))
