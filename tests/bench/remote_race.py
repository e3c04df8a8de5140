"""Races loaders on a bucket whose every request is delayed, and counts what they fetch."""

import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import accounting
import checks
import numpy as np
import psutil
import token_corpus
from bucket_server import BucketServer
from contenders import REMOTE_CONTENDERS, Contender
from entrant import ContenderError, Entrant, Turn
from environments import packages_of
from loaders import Task, list_samples
from race import Rules
from startup import first_batch
from token_scale import write_megatron

import feedd

LATENCY = 0.03
QUOTA_SHARE = 4  # the data is this many times the quota
SEQ_LEN, TOKEN_ROWS = 2048, 8


def _lead_to(server: BucketServer) -> None:
    os.environ.update(
        AWS_ENDPOINT_URL=server.url,
        S3_ENDPOINT_URL=server.url,  # mosaicml-streaming's name for it
        AWS_REGION="us-east-1",
        AWS_ACCESS_KEY_ID="bench",
        AWS_SECRET_ACCESS_KEY="bench",
    )


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as folder:
        yield Path(folder)


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


class RemoteRace(ExitStack):
    def __init__(self, chosen: list[str], rules: Rules, cache: Path) -> None:
        super().__init__()
        self._chosen, self._rules = chosen, rules
        self.versions: dict[str, str] = {}
        sys.path.append(str(Path(__file__).parents[1] / "system" / "support"))
        import_module("object_stores.fixtures").hide_clouds()
        os.environ["LITDATA_DISABLE_VERSION_CHECK"] = "1"
        if any(name in ("streaming", "litdata", "s3torchconnector") for name in chosen):
            sys.path.append(packages := str(packages_of("remote", cache)))
            os.environ["PYTHONPATH"] += f":{packages}"

    def _serve(self, root: Path) -> None:
        self._server = self.enter_context(BucketServer(root, LATENCY))
        _lead_to(self._server)
        os.sync()

    def _enter(self, contender: Contender, cards: Task, quota: int) -> Entrant:
        """Checks its pictures, which also has it import all that it needs."""
        if contender.has_small_quota:
            contender = replace(contender, daemon_flags=(f"--cache-size={quota}",))
        entrant = self.enter_context(Entrant(contender, [sys.executable], self._rules.daemon_flags))
        entrant.ask("choose", contender.loader)
        with entrant.loading(cards):
            images, labels = [], []
            while len(labels) < checks.CARDS_TO_CHECK:
                batch = entrant.batch()
                images.append(batch[0])
                labels += batch[1]
        checks.check_random_crops(np.concatenate(images), labels)
        self.versions[contender.package] = entrant.ask("version", contender.package)
        return entrant

    def _counts(self, entrant: Entrant) -> Turn:
        while True:
            with suppress(psutil.NoSuchProcess, OSError):  # such as a curl that has just ended
                processes = entrant.processes()
                fetchers = [process for process in processes if process.name() == "feedd-fetch"]
                counts = {
                    "cpu_seconds": accounting.cpu_seconds(processes),
                    "fetcher_cpu_seconds": accounting.cpu_seconds(fetchers),
                }
                return {**counts, **self._server.counts()}

    def _epochs(self, entrant: Entrant, task: Task, files: int) -> list[Turn]:
        """One after the other, from the loader's creation. Peers are slow, so they run one."""
        turns = []
        with entrant.loading(task):
            before = self._counts(entrant) | {"seconds": time.perf_counter()}
            for _ in range(2 if entrant.contender.is_feedd else 1):
                samples = entrant.ask("take", files)
                after = {"seconds": time.perf_counter()} | self._counts(entrant)
                turns.append({"samples": samples} | {k: after[k] - before[k] for k in after})
                before = after
            if entrant.daemon:
                turns[-1]["cache_bytes"] = entrant.daemon.cache_bytes()
        if turns[0]["bytes"] and entrant.daemon and not turns[0]["fetcher_cpu_seconds"]:
            raise ContenderError("feedd-fetch was not counted")
        return turns

    def on_photos(self, folder: Path, batch_size: int) -> dict[str, Any]:
        """Gives the data's size, and each contender's turns by epoch and then by round."""
        root = self.enter_context(_scratch())
        checks.write_cards(root / "card-files")
        cards = Task(root / "card-files", root / "cards", batch_size=32)
        task = Task(folder, root / "photos", batch_size)
        for each in cards, task:
            each.scratch.mkdir()
            import_module("loaders.remote").write_bucket(each.folder, each.scratch, {*self._chosen})
        self._serve(root)
        files, size = len(list_samples(folder)), _size(task.scratch / "tar")
        entrants, rounds = {}, {name: [] for name in self._chosen}
        for name in self._chosen * self._rules.rounds:
            try:
                if name not in entrants:
                    contender = REMOTE_CONTENDERS[name]
                    entrants[name] = self._enter(contender, cards, size // QUOTA_SHARE)
                rounds[name].append(self._epochs(entrants[name], task, files))
            except (ContenderError, checks.WrongPicturesError) as error:
                sys.exit(f"{name}: {error}")
        turns = {name: list(map(list, zip(*own, strict=True))) for name, own in rounds.items()}
        sizes = {"shard_bytes": size, "image_bytes": _size(folder), "quota": size // QUOTA_SHARE}
        return {"files": files, **sizes, "turns": turns}

    def resumes(self, megabytes: int) -> dict[str, list[Turn]]:
        """Each at a random step, in a new daemon with an empty cache."""
        root = self.enter_context(_scratch())
        (bucket := root / "tokens").mkdir()
        lengths = token_corpus.document_lengths(megabytes * 10**6 // 2 // 1100)
        write_megatron(bucket / "documents", lengths)
        for name in "flat.bin", "documents.bin":
            token_corpus.write_corpus(bucket / name, int(lengths.sum()))
        self._serve(root)
        sources = {
            "Windows of a flat file": ("flat.bin", {"dtype": "uint16"}),
            "Packed Megatron documents": ("documents", {"layout": "packed"}),
        }
        steps = int(lengths.sum()) // (SEQ_LEN * TOKEN_ROWS) - 1
        turns: dict[str, list[Turn]] = {title: [] for title in sources}
        options = {"batch_size": TOKEN_ROWS, "seed": 0}
        for title, (name, layout) in sources.items():
            local, remote = (
                feedd.Tokens(f"{at}/{name}", seq_len=SEQ_LEN, **layout)
                for at in (bucket, "s3://tokens")
            )
            for _ in range(self._rules.rounds):
                with _scratch() as caches:
                    state = first_batch(local, caches / "local", **options).state
                    state["position"] = random.randrange(steps) * TOKEN_ROWS
                    expected = first_batch(local, caches / "local", state, **options)
                    before = self._server.counts()
                    start = first_batch(remote, caches / "remote", state, **options)
                if (start.digest, start.state) != (expected.digest, expected.state):
                    sys.exit(f"{title}: the resumed batch is not the local copy's")
                counts = {key: value - before[key] for key, value in self._server.counts().items()}
                turns[title].append({"seconds": start.seconds, **counts})
        return turns
