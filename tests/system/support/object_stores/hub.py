"""A stand-in for the Hugging Face Hub. test_servers.py checks it with the Hub's own client."""

import hashlib
import json
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, quote, unquote, urlencode

from .server import Response, Server, object_response

# Git holds these itself, and the rest are in large file storage.
TEXT_SUFFIXES = (".csv", ".json", ".jsonl", ".md", ".txt")

# A slash in a revision must be encoded, so these match the path as it was sent.
REPO = r"(?P<repo>[^/]+/[^/]+)"
REVISION_AND_PATH = r"(?:/(?P<revision>[^/]+)(?:/(?P<path>.*))?)?"
ROUTES = [
    rf"/api/(?P<action>resolve-cache)/(?P<kind>datasets|models)/{REPO}{REVISION_AND_PATH}",
    rf"/api/(?P<kind>datasets|models)/{REPO}/(?P<action>tree|paths-info|revision){REVISION_AND_PATH}",
    rf"/api/(?P<kind>datasets|models)/{REPO}",
    rf"/(?:(?P<kind>datasets)/)?{REPO}/(?P<action>resolve){REVISION_AND_PATH}",
]


class File:
    def __init__(self, path):
        self.content = path.read_bytes()
        self.is_large = path.suffix not in TEXT_SUFFIXES
        self.sha256 = hashlib.sha256(self.content).hexdigest()
        blob = self.sha256.encode() if self.is_large else self.content
        self.oid = hashlib.sha1(b"blob %d\0%s" % (len(blob), blob)).hexdigest()
        self.etag = f'"{self.sha256 if self.is_large else self.oid}"'

    def entry(self, path):
        entry = {"type": "file", "oid": self.oid, "size": len(self.content), "path": path}
        if self.is_large:
            entry["lfs"] = {"oid": self.sha256, "size": len(self.content), "pointerSize": 130}
        return entry


@dataclass
class Repo:
    token: str | None = None
    gated: bool = False
    branches: dict = field(default_factory=dict)  # name: commit
    commits: dict = field(default_factory=dict)  # commit: {path: File}


def _json(value, headers=()):
    headers = {"Content-Type": "application/json", **dict(headers)}
    return Response(200, headers, json.dumps(value).encode())


def _error(status, code, message, headers=()):
    headers = {"X-Error-Message": message, **dict(headers)}
    response = _json({"error": message}, {**headers, "X-Error-Code": code} if code else headers)
    response.status = status
    return response


def _entries(files):
    """Of every file and folder, by path."""
    folders = {str(parent) for path in files for parent in Path(path).parents} - {"."}
    entries = {
        path: {"type": "directory", "oid": "0" * 40, "size": 0, "path": path}
        for path in sorted(folders)
    }
    return entries | {path: file.entry(path) for path, file in sorted(files.items())}


class Cdn(Server):
    """The second origin, which serves large files through signed links."""

    def __init__(self, **options):
        self.links = {}  # signature: File
        super().__init__(**options)

    def link_to(self, file):
        self.links[signature := secrets.token_hex(16)] = file
        return f"{self.url}/blobs/{file.sha256}?Signature={signature}"

    def expire_links(self):
        self.links = {}

    def respond(self, request):
        if "Authorization" in request.headers:
            self.complaints.append("the Hub's token was sent to another origin")
        file = self.links.get(request.query.get("Signature"))
        if not file:
            return Response(403, body=b"Request has expired")
        # This ETag is not the one that the Hub gave, as with the real one.
        return object_response(request, file.content, {"ETag": f'"{file.sha256[::-1]}"'})


class Hub(Server):
    def __init__(self, *, page_size=1000, **options):
        self.page_size = page_size
        self.reset_seconds = 0  # that a 429 tells the client to wait
        self.repos = {}
        self.cdn = Cdn(**options)
        super().__init__(**options)

    def stop(self):
        with self.cdn:
            super().stop()

    def environment(self):
        hidden = {"HF_TOKEN": None, "HF_TOKEN_PATH": "/nonexistent", "HF_HUB_OFFLINE": None}
        return {**super().environment(), **hidden, "HF_ENDPOINT": self.url}

    def upload(self, folder, name="datasets/owner/name", revision="main", token=None, gated=False):
        """Commits a folder's files as they are now, and gives the repository's URL.

        With a token, the repository is private or gated. A model's name is just OWNER/NAME.
        """
        repo = self.repos.setdefault(name, Repo())
        repo.token, repo.gated = token, gated
        repo.branches[revision] = commit = secrets.token_hex(20)
        paths = filter(Path.is_file, folder.rglob("*"))
        repo.commits[commit] = {str(path.relative_to(folder)): File(path) for path in paths}
        return f"hf://{name}" if revision == "main" else f"hf://{name}@{revision}"

    def fault_response(self, status):
        if status != 429:
            return _error(status, None, "Internal Error")
        limits = {
            "RateLimit": f'"resolvers";r=0;t={self.reset_seconds}',
            "RateLimit-Policy": '"fixed window";"resolvers";q=3000;w=300',
        }
        return _error(429, None, "You have been rate-limited", limits)

    def respond(self, request):
        matches = (re.fullmatch(route, request.target.partition("?")[0]) for route in ROUTES)
        if not (match := next(filter(None, matches), None)):
            return _error(404, None, "Sorry, we can't find the page you are looking for.")
        parts = {name: unquote(text) for name, text in match.groupdict().items() if text}
        name = f"datasets/{parts['repo']}" if parts.get("kind") == "datasets" else parts["repo"]
        action = parts.get("action", "revision")
        if refusal := self._refusal(request, self.repos.get(name), action):
            return refusal
        repo, revision = self.repos[name], parts.get("revision", "main")
        commit = repo.branches.get(revision, revision)
        if commit not in repo.commits:
            return _error(404, "RevisionNotFound", f"Invalid rev id: {revision}")
        files, path = repo.commits[commit], parts.get("path", "")
        if action == "revision":
            siblings = [{"rfilename": path} for path in files]
            return _json({"id": parts["repo"], "sha": commit, "siblings": siblings})
        if action == "paths-info":
            asked = parse_qs(request.body.decode()).get("paths", [])
            return _json([entry for path, entry in _entries(files).items() if path in asked])
        if action == "tree":
            return self._tree(request, files, path.rstrip("/"))
        if path not in files:
            return _error(404, "EntryNotFound", "Entry not found", {"X-Repo-Commit": commit})
        file, headers = files[path], {"X-Repo-Commit": commit}
        if action == "resolve-cache":
            return object_response(request, file.content, {**headers, "ETag": file.etag})
        headers["X-Linked-Etag"] = file.etag
        if file.is_large:
            headers |= {"X-Linked-Size": len(file.content), "Location": self.cdn.link_to(file)}
            return Response(302, headers, b"Found. Redirecting")
        location = f"/api/resolve-cache/{parts.get('kind', 'models')}/{parts['repo']}/{commit}/"
        return Response(307, {**headers, "Location": location + quote(path)}, b"Redirecting")

    def _refusal(self, request, repo, action):
        if repo and repo.token in (None, request.token):
            return None
        if repo and repo.gated:
            message = "Access to this dataset is restricted. You must have access to it."
            refusal = _error(403 if request.token else 401, "GatedRepo", message)
            return refusal if action.startswith("resolve") else None
        # The Hub does not tell a private repository from a missing one.
        if request.token:
            return _error(404, "RepoNotFound", "Repository not found")
        return _error(401, None, "Invalid username or password.")

    def _tree(self, request, files, folder):
        entries = _entries(files)
        if folder and (folder in files or folder not in entries):
            return _error(404, "EntryNotFound", f"{folder} does not exist")
        prefix = f"{folder}/" if folder else ""
        recursive = request.query.get("recursive", "").lower() in ("true", "1")
        listed = [
            entry
            for path, entry in entries.items()
            if path.startswith(prefix) and (recursive or "/" not in path[len(prefix) :])
        ]
        start = int(request.query.get("cursor", "0=").removesuffix("="))
        end = start + self.page_size
        if end >= len(listed):
            return _json(listed[start:])
        query = urlencode({**request.query, "cursor": f"{end}="})
        link = f'<{self.url}{request.target.partition("?")[0]}?{query}>; rel="next"'
        return _json(listed[start:end], {"Link": link})
