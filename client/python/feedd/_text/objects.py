"""What one start of a Text has learnt of its objects. It asks in bulk, since each ask is slow."""

import errno
import hashlib
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from .._urls import is_web_url, without_secret
from ..errors import DataError, SpecError
from .download import Download, ObjectFile
from .fetcher import Fetcher, failure

# As in the daemon, one object up to this size answers for the access to all such in its folder.
_SMALL_BYTES = 1 << 20
_ENDS_IN_PATTERN = re.compile(r"[*?[{][^/]*$")


class Info(NamedTuple):
    is_folder: bool
    size: int
    version: str  # empty if the server gives none

    @classmethod
    def of(cls, line: dict[str, Any]) -> "Info":
        return cls(line["is_folder"], line["size"], str(line["version"]).lstrip("0"))


def _parent(url: str) -> str:
    return url.rpartition("/")[0]


class Objects:
    """Its URLs have no secret, and no slash at their end."""

    def __init__(self, timeout: float) -> None:
        self._fetcher = Fetcher(timeout)
        self._sources: dict[str, str] = {}  # by each URL that one stands for, as it was written
        self._expanding = ""
        self._known: dict[str, Info | None] = {}
        self._listings: dict[str, list[str]] = {}
        self._readable: set[str] = set()
        self._digests: dict[str, str] = {}  # of objects that have no version
        self._being_read: list[str] = []  # since the last refresh
        self._download: Download | None = None

    def close(self) -> None:
        if self._download:
            self._download.close()
        self._fetcher.close()

    def add_source(self, source: str, expand: Callable[[], list[str]]) -> list[str]:
        if not is_web_url(source) and without_secret(source) != source:
            raise SpecError(
                f"{without_secret(source)}: give its credentials in the environment, not in the URL"
            )
        self._expanding = source
        urls = expand()
        self._expanding = ""
        for url in urls:
            signed = self._signed(url, self._sources.setdefault(url, source))
            if signed != self._signed(url, source):
                raise SpecError(
                    f"{url} is given twice, with different queries or passwords: feedd tells "
                    "objects apart by their host and path alone"
                )
        self._stat([url for url in urls if url not in self._known])
        return urls

    def _source_of(self, url: str) -> str:
        while url and url not in self._sources:
            url = _parent(url)
        return self._sources.get(url, "")

    def _signed(self, url: str, source: str = "") -> str:
        """The URL with the secret of the source that it came from."""
        if not is_web_url(url):
            return url
        written = urlsplit(source or self._expanding or self._source_of(url))
        user, at, _ = written.netloc.rpartition("@")
        signed = url.replace("://", f"://{user}{at}", 1)
        return f"{signed}?{written.query}" if written.query else signed

    def _stat(self, urls: list[str]) -> None:
        """Stops at the first that is missing."""
        if not urls:
            return
        lines, status, complaint = self._fetcher.ask("stat", [*map(self._signed, urls)])
        self._known.update(zip(urls, map(Info.of, lines), strict=False))
        self._readable.update(urls[: len(lines)])
        if len(lines) == len(urls):
            return
        url = urls[len(lines)]
        # A pattern is first tried as a name, which a server may refuse in any way.
        is_pattern = self._expanding and _ENDS_IN_PATTERN.search(url)
        if status != errno.ENOENT and not (is_pattern and status in (errno.EACCES, errno.EIO)):
            raise failure(url, status, complaint)
        self._known[url] = None

    def find(self, url: str) -> Info | None:
        if url not in self._known and (folder := _parent(url)) not in self._listings:
            if (parent := self._known.get(folder)) and parent.is_folder and not is_web_url(url):
                self.names_in(folder)  # which answers for all its neighbours too
            else:
                self._stat([url])
        return self._known.get(url)

    def names_in(self, folder: str) -> list[str]:
        if folder not in self._listings:
            lines, status, complaint = self._fetcher.ask("list", [self._signed(folder)])
            if status not in (0, errno.ENOENT):
                raise failure(folder, status, complaint)
            self._known.update((f"{folder}/{line['name']}", Info.of(line)) for line in lines)
            self._listings[folder] = [*dict.fromkeys(line["name"] for line in lines)]
        return self._listings[folder]

    def size_of(self, url: str) -> int:
        if (info := self.find(url)) is None:
            raise DataError(f"cannot read {url}: it has gone", url)
        return info.size

    def version_of(self, url: str) -> str | None:
        if (info := self.find(url)) is None:
            return None
        if not info.version and url not in self._digests:  # only its bytes can tell a change
            state, file = hashlib.sha256(), self.open(url)
            while block := file.read(1 << 20):
                state.update(block)
            self._digests[url] = state.hexdigest()
        return f"{info.size} {info.version or self._digests[url]}"

    def check_access(self, urls: Iterable[str]) -> None:
        """A listing does not show that an object may be read."""
        chosen = {_parent(url) if self.size_of(url) <= _SMALL_BYTES else url: url for url in urls}
        self._stat([url for url in chosen.values() if url not in self._readable])
        for url in chosen.values():
            self.size_of(url)

    def refresh(self) -> None:
        """Looks again at what has been read, or is being. No token depends on the others."""
        urls, self._being_read = {*self._being_read}, self._being_read[-1:]
        if any(info and info.is_folder for info in map(self.find, urls)):
            urls |= {known for known in self._known if _parent(known) in urls}
        self._stat([url for url in urls if (info := self._known.get(url)) and not info.is_folder])

    def lend(self, url: str) -> str:
        """The URL with its secret, for another to read."""
        self._being_read.append(_parent(url) if url.endswith("/index.json") else url)
        return self._signed(url)

    def open(self, url: str) -> ObjectFile:
        """Ends any file that is still open."""
        self._being_read.append(url)
        signed, last = self._signed(url), self._download
        if last is None or last.url != signed or not last.can_rewind:
            if last:
                last.close()
            self._download = last = Download(self._fetcher, signed, self.size_of(url))
        return ObjectFile(last)
