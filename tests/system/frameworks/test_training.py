"""Whole training loops."""

import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from daemons import SUPPORT
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import feedd


def test_the_imagenet_recipe(data):
    root = data / "imagenet-200"
    transform = v2.Compose(
        [
            v2.RandomResizedCrop(224),
            v2.RandomHorizontalFlip(),
            v2.ToImage(),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    loader = feedd.Loader(root, batch_size=64, shuffle=True, transform=transform)
    targets, seen = ImageFolder(root).targets, []
    for batch in loader:
        images, labels = batch
        assert images.shape == (len(labels), 3, 224, 224)
        assert (images.dtype, labels.dtype) == (torch.float32, torch.int64)
        assert labels.tolist() == [targets[index] for index in batch.ids]
        assert abs(images.mean()) < 0.6 and 0.7 < images.std() < 1.5
        seen += batch.ids.tolist()
    assert sorted(seen) == list(range(200)) != seen


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.mark.plain_build_only
def test_ranks_on_two_nodes_cover_each_epoch_once_and_the_loss_falls(start_daemon, tmp_path):
    # With 33 samples, one rank's last batch is a filler: the all-reduce needs it.
    noise = np.random.default_rng(0).integers(0, 128, (33, 16, 16, 3), np.uint8)
    for index, pixels in enumerate(noise):
        pixels[..., index % 3] += 100
        path = tmp_path / "images" / "rgb"[index % 3] / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)

    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    daemons, nodes = [], []
    for node in range(2):
        # Each has a daemon, a cache and a copy of the data of its own.
        daemons.append(
            start_daemon("--workers", 1 + node, "--cache-dir", tmp_path / f"cache{node}")
        )
        images = shutil.copytree(tmp_path / "images", tmp_path / f"node{node}")
        script = [SUPPORT / "train_ranks.py", images, tmp_path]
        environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
        nodes.append(subprocess.Popen([*torchrun, f"--node-rank={node}", *script], env=environment))
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    assert [len(daemon.status()["engines"]) for daemon in daemons] == [1, 1]

    runs = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for first, second in zip(*runs, strict=True):
        assert sorted(first["ids"] + second["ids"]) == list(range(33))
        assert first["state"] == second["state"]
    assert all(run[-1]["loss"] < run[0]["loss"] / 2 for run in runs)
