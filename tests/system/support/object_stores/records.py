"""Datasets of random bytes that are large enough to need many requests, and cheap to load."""

import gzip
import random

from loading import contents, load
from shards import write_tar

import feedd

RECORD = 32 << 10
FIELDS = {"bin": feedd.Bytes(), "cls": feedd.Int()}


def write_shards(folder, count, samples, seed=0, packed=False):
    """Gives their pattern, as it follows the folder's path or URL."""
    rng = random.Random(seed)
    for shard in range(count):
        members = []
        for key in range(shard * samples, (shard + 1) * samples):
            members += [(f"{key}.bin", rng.randbytes(RECORD)), (f"{key}.cls", b"%d" % key)]
        path = write_tar(folder / f"{shard}.tar", members)
        if packed:
            path.write_bytes(gzip.compress(path.read_bytes(), 1))
    return f"/{{0..{count - 1}}}.tar"


def open_shards(source, **options):
    options = {"fields": FIELDS, "shuffle": True, "seed": 3, "timeout": 60, **options}
    return load(source, 16, **options)


def one_pass(loader):
    with loader:
        return contents(loader)


def bytes_in(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
