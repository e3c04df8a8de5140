"""Loaders that read a task's scratch folder as a bucket, each in the format that suits it.

Each is a generator, so that even its set-up is part of taking the first batch. The peers decode
as in packed.py, and those that keep a cache start with an empty one.
"""

import ctypes
import os
import random
import tarfile
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms import v2

import feedd
from loaders import RANKS, Batches, Task, list_samples, packed
from loaders.pytorch import from_data_loader, from_feedd, geometry

SHUFFLE_BLOCK = 16
_PR_SET_CHILD_SUBREAPER = 36


def write_bucket(images: Path, root: Path, formats: set[str]) -> None:
    samples = [(path.read_bytes(), label) for path, label in list_samples(images)]
    random.Random(0).shuffle(samples)  # as those who stream shards store them
    (root / "images").symlink_to(images)
    packed.write_tars(samples, root)
    if "streaming" in formats:
        packed.write_mds(samples, root)
    if "litdata" in formats:
        (root / "litdata").mkdir()
        writer = import_module("litdata.streaming").Cache(f"{root}/litdata", chunk_bytes="64MB")
        for index, (image, label) in enumerate(samples):
            writer[index] = {"image": image, "label": label}
        writer.done()
        writer.merge()


def _url(task: Task, path: str) -> str:
    return f"s3://{task.scratch.name}/{path}"


def _adopt_fetchers() -> None:
    """feedd-fetch would become a child of init. As the trainer's child, its CPU time is counted."""
    if ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
        raise OSError("cannot become a subreaper")


def _by_feedd(path: str, is_remote: bool, task: Task, **options: Any) -> Batches:
    _adopt_fetchers()
    source = _url(task, path) if is_remote else task.scratch / path
    yield from from_feedd(task, source, geometry(task), **options)


feedd_local_shards = partial(_by_feedd, "tar/*.tar", False)
feedd_shards = partial(_by_feedd, "tar/*.tar", True)
feedd_shards_in_blocks = partial(feedd_shards, shuffle_block=SHUFFLE_BLOCK)
feedd_local_images = partial(_by_feedd, "images", False)
feedd_images = partial(_by_feedd, "images", True)


def feedd_ranks(task: Task) -> Batches:
    """They open at the same time, and then keep in step."""
    _adopt_fetchers()
    options = {"batch_size": task.batch_size, "shuffle": True, "transform": geometry(task)}
    loaders = [
        feedd.Loader(_url(task, "tar/*.tar"), seed=0, rank=rank, world_size=RANKS, **options)
        for rank in range(RANKS)
    ]
    with ThreadPoolExecutor(RANKS) as pool:
        list(pool.map(len, loaders))
    while True:
        for step in zip(*loaders, strict=True):
            yield from step


def by_webdataset(task: Task) -> Batches:
    """Each worker streams its shards through curl, which costs less than the AWS command."""
    bucket = f"{os.environ['AWS_ENDPOINT_URL']}/{task.scratch.name}"
    shards = [f"{bucket}/tar/{shard.name}" for shard in sorted((task.scratch / "tar").iterdir())]
    yield from packed.from_webdataset(task, shards)


def by_streaming(task: Task) -> Batches:
    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as cache:
        yield from packed.from_streaming(task, remote=_url(task, "mds"), local=cache)


def by_litdata(task: Task) -> Batches:
    litdata, transform = import_module("litdata"), v2.Compose(geometry(task))
    # Its fastest downloader insists on TLS, and has no setting for that.
    import_module("litdata.streaming.downloader")._OBSTORE_CLIENT_OPTIONS["allow_http"] = True

    def prepare(sample: dict[str, Any]) -> tuple[torch.Tensor, int]:
        return packed.prepare_image(transform, sample["image"]), sample["label"]

    with tempfile.TemporaryDirectory(prefix="feedd-bench-") as cache:
        options = {"cache_dir": cache, "shuffle": True, "transform": prepare}
        dataset = litdata.StreamingDataset(_url(task, "litdata"), **options)
        yield from from_data_loader(task, dataset, kind=litdata.StreamingDataLoader)


def by_s3torchconnector(task: Task) -> Batches:
    """It has no format of its own, and tar shards spare it a request for each image."""
    connector, transform = import_module("s3torchconnector"), v2.Compose(geometry(task))
    shards = connector.S3IterableDataset.from_prefix(
        _url(task, "tar/"),
        region=os.environ["AWS_REGION"],
        endpoint=os.environ["AWS_ENDPOINT_URL"],
        s3client_config=connector.S3ClientConfig(force_path_style=True),
        enable_sharding=True,
    )

    def samples() -> Iterator[tuple[bytes, int]]:
        for shard in shards:
            with tarfile.open(fileobj=shard, mode="r|", bufsize=1 << 16) as tar:
                members = (tar.extractfile(member).read() for member in tar)
                for label, image in zip(members, members, strict=True):  # .cls sorts before .jpg
                    yield image, int(label)

    class Images(torch.utils.data.IterableDataset):
        def __iter__(self) -> Iterator[tuple[torch.Tensor, int]]:
            shuffle = import_module("webdataset").shuffle(packed.SHUFFLE_BUFFER)
            for image, label in shuffle(samples()):
                yield packed.prepare_image(transform, image), label

    yield from from_data_loader(task, Images())
