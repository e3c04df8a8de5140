"""Ranks that would shuffle differently are refused, and loaders that may differ are not."""

import json
import socket
import subprocess
import sys

import pytest

pytestmark = pytest.mark.plain_build_only

SCRIPT = """
import io, json, logging, sys, feedd
framework, folder, address, rank = *sys.argv[1:4], int(sys.argv[4])

def load(seed, **options):
    options = {"shuffle": True, "output": "numpy" if framework == "torch" else "jax"} | options
    return feedd.Loader(folder, batch_size=5, seed=seed, **options)

def refusal(*loaders):
    try:
        for loader in loaders:
            next(iter(loader))
    except feedd.SpecError as error:
        return str(error)

found = {}
if framework == "torch":
    import torch.distributed
    from torch.utils.data import DistributedSampler
    from torchvision.datasets import ImageFolder
    from feedd.torch import DataLoader

    torch.distributed.init_process_group("gloo", f"tcp://{address}", rank=rank, world_size=2)
    barrier = torch.distributed.barrier
    dataset = ImageFolder(folder, feedd.transforms.CenterCrop(4))
    apart, alike = (DistributedSampler(dataset, seed=seed) for seed in (rank, 3))
    found["refused: sampler"] = refusal(load(0, shuffle=False, sampler=apart))
    logging.basicConfig(stream=(log := io.StringIO()))
    found["the drop-in only warns"] = refusal(DataLoader(dataset, 5, sampler=apart))
    found["refused: in a warning"] = log.getvalue()
    found["draws apart"] = refusal(load(rank, shuffle=False, sampler=alike))
else:
    import jax

    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    barrier = jax.distributed.shutdown
found["refused: seed + rank"] = refusal(load(7 + rank))
if rank == 0:
    found["one rank alone"] = refusal(load(99))
train, val = load(1), load(2)
found["in another order"] = refusal(*[train, val][:: 1 if rank else -1])
found["one for each epoch"] = refusal(*[load(epoch) for epoch in range(3)][rank:])
found["not shuffled"] = refusal(load(rank, shuffle=False))
found["not sharded"] = refusal(load(rank, world_size=1))
found["two jobs"] = refusal(load(rank, rank=0, world_size=2))
barrier()
print(json.dumps(found))
"""


@pytest.mark.parametrize(("framework", "refusals"), [("torch", 3), ("jax", 1)])
def test_only_seeds_that_shard_wrongly_are_refused(folder, monkeypatch, framework, refusals):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, "-c", SCRIPT, framework, folder, address]
    ranks = [subprocess.Popen([*command, rank], stdout=subprocess.PIPE) for rank in "01"]
    try:
        found = [json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    refused = [(case, text) for each in found for case, text in each.items() if text]
    assert len(dict(refused)) == len(refused) == refusals
    assert all(case.startswith("refused") and "the same seed=" in text for case, text in refused)
