"""script.py [--cache FILE] aws|google: prints the credentials that the store's own library finds.

The fetcher runs this by its path, so that it starts quickly: it imports neither feedd nor NumPy.
docs/object-stores.md describes the output. With --cache, fetchers that run one after another share
an answer for a minute.
"""

import json
import os
import signal
import sys
import time
from contextlib import suppress
from datetime import datetime, timezone
from functools import partial
from importlib import import_module
from typing import Any, NoReturn

Answer = dict[str, Any] | None  # None: no such library, or it found nothing

EXIT_NOTHING_FOUND = 3
TOTAL_SECONDS = 30
REQUEST_SECONDS = 10
CACHE_SECONDS = 60
GOOGLE_SCOPE = "https://www.googleapis.com/auth/devstorage.read_only"


def timestamp(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    aware = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)  # as google-auth's
    return aware.astimezone(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ")


def from_botocore() -> Answer:
    try:
        session = import_module("botocore.session").Session()
    except ImportError:
        return None
    config = import_module("botocore.config").Config(
        connect_timeout=REQUEST_SECONDS, read_timeout=REQUEST_SECONDS
    )
    session.set_default_client_config(config)  # for STS and SSO
    if (credentials := session.get_credentials()) is None:
        return None
    keys = credentials.get_frozen_credentials()
    return {
        "Version": 1,
        "AccessKeyId": keys.access_key,
        "SecretAccessKey": keys.secret_key,
        "SessionToken": keys.token,
        # There is no public name for it. `aws configure export-credentials` reads this one too.
        "Expiration": timestamp(getattr(credentials, "_expiry_time", None)),
        # botocore, unlike AWS's other SDKs, ignores AWS_REGION.
        "Region": os.environ.get("AWS_REGION") or session.get_config_variable("region"),
    }


def google_transport() -> Any:
    for library in "requests", "urllib3":
        with suppress(ImportError):
            transport = import_module(f"google.auth.transport.{library}")
            pool = [import_module("urllib3").PoolManager()] if library == "urllib3" else []
            return partial(transport.Request(*pool), timeout=REQUEST_SECONDS)
    raise RuntimeError("google-auth needs the package requests: install it")


def from_google_auth() -> Answer:
    try:
        auth = import_module("google.auth")
    except ImportError:
        return None
    try:
        credentials, _ = auth.default(scopes=[GOOGLE_SCOPE])
    except import_module("google.auth.exceptions").DefaultCredentialsError:
        if os.environ.get("GOOGLE_APPLICATION_CREDENTIALS"):  # that file is missing or damaged
            raise
        return None
    credentials.refresh(google_transport())
    return {"Token": credentials.token, "Expiration": timestamp(credentials.expiry)}


LIBRARIES = {"aws": ("botocore", from_botocore), "google": ("google-auth", from_google_auth)}


def read_cache(path: str) -> dict[str, Any]:
    """By store: when the library was asked, and its answer."""
    with suppress(OSError, ValueError), open(path) as file:
        return dict(json.load(file))
    return {}


def is_fresh(asked: float, answer: Answer) -> bool:
    needed_until = timestamp(datetime.fromtimestamp(time.time() + CACHE_SECONDS, timezone.utc))
    expiration = answer and answer["Expiration"]
    return time.time() - asked < CACHE_SECONDS and not (expiration and expiration < needed_until)


def ask(store: str, cache: str | None) -> Answer:
    known = read_cache(cache) if cache else {}
    if store not in known or not is_fresh(*known[store]):
        known[store] = time.time(), LIBRARIES[store][1]()
        if cache:
            with suppress(OSError), open(cache, "r+") as file:
                json.dump(known, file)
                file.truncate()
    answer: Answer = known[store][1]
    return answer


def give_up(library: str, *_: object) -> NoReturn:
    """Raises nothing, since the libraries catch exceptions and try again."""
    print(f"{library} gave no credentials within {TOTAL_SECONDS} s", file=sys.stderr, flush=True)
    if os.getpgrp() == os.getpid():  # so that a hung credential_process is not left behind
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.killpg(os.getpid(), signal.SIGTERM)
    os._exit(1)


def main(arguments: list[str]) -> int:
    cache, store = arguments[1] if arguments[0] == "--cache" else None, arguments[-1]
    library = LIBRARIES[store][0]
    with suppress(OSError):
        os.setpgrp()
    signal.signal(signal.SIGALRM, partial(give_up, library))
    signal.alarm(TOTAL_SECONDS)
    try:
        answer = ask(store, cache)
    except Exception as error:  # the libraries raise many kinds
        print(f"{library}: {' '.join(str(error).split()) or repr(error)}", file=sys.stderr)
        return 1
    if answer is None:
        return EXIT_NOTHING_FOUND
    print(json.dumps({key: value for key, value in answer.items() if value is not None}))
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
