"""Servers that pass requests on to another, such as MinIO."""

import http.client
import json
import re
import secrets
from contextlib import closing

from .server import Response, Server, xml_error

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding"}


class Proxy(Server):
    """It keeps the Host header, so signatures stay valid."""

    def __init__(self, upstream, **options):
        self.upstream = upstream
        super().__init__(**options)

    def respond(self, request):
        return self.forward(request, dict(request.headers))

    def forward(self, request, headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.upstream.port)) as connection:
            connection.request(request.method, request.target, request.body or None, headers)
            answer = connection.getresponse()
            body = answer.read()
        kept = {name: text for name, text in answer.getheaders() if name.lower() not in HOP_BY_HOP}
        is_data = answer.status in (200, 206) and "ETag" in answer.headers
        return Response(answer.status, kept, body, is_data)


class S3(Proxy):
    """MinIO, with what AWS does and MinIO does not."""

    def __init__(self, minio, *, region=None, wrong_region_status=301, **options):
        self.region = region  # of every bucket; None accepts any
        self.wrong_region_status = wrong_region_status  # 301, 307 or 400
        self.expired = set()  # access keys
        super().__init__(minio, **options)

    def environment(self):
        keys = self.upstream.root.environment()
        return {**super().environment(), **keys, "AWS_ENDPOINT_URL": self.url}

    def respond(self, request):
        signed = re.search(r"Credential=(.*?)/\d+/(.*?)/", request.headers.get("Authorization", ""))
        if not signed:
            return super().respond(request)
        if "x-amz-content-sha256" not in request.headers:
            self.complaints.append(f"{request.target} came without x-amz-content-sha256")
            return xml_error(400, "InvalidRequest", "Missing required header: x-amz-content-sha256")
        if self.region not in (None, signed[2]):
            return self._wrong_region(signed[2])
        if signed[1] in self.expired:
            return xml_error(400, "ExpiredToken", "The provided token has expired.")
        return super().respond(request)

    def _wrong_region(self, region):
        status = self.wrong_region_status
        codes = {301: "PermanentRedirect", 307: "TemporaryRedirect"}
        code = codes.get(status, "AuthorizationHeaderMalformed")
        message = f"the region '{region}' is wrong; expecting '{self.region}'"
        return xml_error(status, code, message, {"x-amz-bucket-region": self.region})


class Gcs(Proxy):
    """Google's XML API over MinIO's buckets, and an OAuth endpoint at /token.

    It takes bearer tokens. Other requests, anonymous or with HMAC keys, are for MinIO to judge.
    """

    def __init__(self, minio, **options):
        self.tokens = set()  # those that are valid
        self.token_seconds = 3600  # the lifetime that /token announces
        super().__init__(minio, **options)

    def environment(self):
        return {**super().environment(), "STORAGE_EMULATOR_HOST": self.url}

    def new_token(self):
        self.tokens.add(token := f"ya29.{secrets.token_hex(20)}")
        return token

    def respond(self, request):
        if (request.method, request.path) == ("POST", "/token"):
            grant = {"access_token": self.new_token(), "expires_in": self.token_seconds}
            return Response(200, {"Content-Type": "application/json"}, json.dumps(grant).encode())
        if request.token is None:
            return super().respond(request)
        if request.token not in self.tokens:
            return xml_error(401, "AuthenticationRequired", "Authentication required.")
        asked = {name: text for name in ("Range", "If-Match") if (text := request.headers[name])}
        url = self.upstream.url + request.target
        return self.forward(request, self.upstream.root.sign(request.method, url, asked))
