"""A web server for a folder, which can behave as oddly as those that users meet."""

import base64
import mmap
from email.utils import formatdate

from .server import Response, Server, object_response


class Static(Server):
    def __init__(
        self,
        root,
        *,
        etag=True,
        last_modified=True,
        ranges=True,
        head=True,
        redirect_to=None,
        query=None,
        password=None,
        **options,
    ):
        self.root = root
        self.etag = etag
        self.last_modified = last_modified
        self.ranges = ranges
        self.head = head  # False refuses HEAD, as a URL that is signed for GET does
        self.redirect_to = redirect_to  # another Server, which gets the path without the query
        self.query = query  # that each request must have, such as "signature=secret"
        self.password = password  # that each request must have, as "user:password"
        super().__init__(**options)

    def respond(self, request):
        encoded_path, _, query = request.target.partition("?")
        if self.password:
            expected = f"Basic {base64.b64encode(self.password.encode()).decode()}"
            if request.headers["Authorization"] != expected:
                return Response(401, {"WWW-Authenticate": 'Basic realm="test"'})
        if self.query not in (None, query) or (request.method == "HEAD" and not self.head):
            return Response(403)
        if self.redirect_to:
            return Response(302, {"Location": self.redirect_to.url + encoded_path})
        path = self.root / request.path.lstrip("/")
        if not path.is_file():
            return Response(404, body=b"Not found")
        return self._file_response(request, path)

    def _file_response(self, request, path):
        status = path.stat()
        headers = {}
        if self.etag:
            headers["ETag"] = f'"{status.st_mtime_ns:x}-{status.st_size:x}"'
        if self.last_modified:
            headers["Last-Modified"] = formatdate(status.st_mtime, usegmt=True)
        with path.open("rb") as file:
            content = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if status.st_size else b""
        return object_response(request, content, headers, self.ranges)
