"""Cuts and resumes small training runs in each framework: python resume_matrix.py FOLDER

Each cell runs unbroken once, saving at every point in SAVES, and then resumes from each save. What
every rank was given goes to FOLDER/WORLD_SIZE-RANK.json. One process forks all ranks, since
importing the frameworks takes longer than the rest.
"""

import json
import logging
import multiprocessing
import os
import random
import sys
import traceback
import warnings
from datetime import timedelta
from itertools import islice, product
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import distributed
from torch.utils.data import BatchSampler, DistributedSampler, RandomSampler, WeightedRandomSampler
from torchvision.datasets import ImageFolder

import feedd
from feedd import transforms
from feedd.torch import DataLoader

# Last batches are short but even, since Accelerate's dispatcher pads odd ones in its own way.
SAMPLES, BATCH_SIZE, EPOCHS, LIMIT = 38, 4, 3, 3
SAVED_EPOCH = 1
SAVES = ("first", "middle", "last", "after")
TRANSFORM = [transforms.RandomCrop(4), transforms.ToTensor()]


class NumpySampler:
    def __len__(self):
        return SAMPLES

    def __iter__(self):
        return iter(np.random.permutation(SAMPLES).tolist())


class Unsized:
    """Lightning fetches a batch ahead from a loader with no length."""

    def __iter__(self):
        return iter(RandomSampler(range(SAMPLES)))


def own_generator():
    return torch.Generator().manual_seed(100 + distributed.get_rank())


def sharded():
    return DistributedSampler(range(SAMPLES))


ORDERS = {
    "sequential": dict,
    "shuffle": lambda: {"shuffle": True},
    "generator": lambda: {"shuffle": True, "generator": own_generator()},
    "distributed": lambda: {"sampler": sharded()},
    "weighted": lambda: {"sampler": WeightedRandomSampler([1] * SAMPLES, SAMPLES)},
    "seeded": lambda: {"sampler": RandomSampler(range(SAMPLES), generator=own_generator())},
    "numpy": lambda: {"sampler": NumpySampler()},
    "unsized": lambda: {"sampler": Unsized()},
    "batches": lambda: {"batch_sampler": [*BatchSampler(sharded(), BATCH_SIZE, False)]},
}

# For each framework: a loader, its order, and the framework's sampler mode.
SETUPS = {
    "plain": [
        *product(["Loader"], ["shuffle", "distributed", "seeded"], ["own state", "rank 0's"]),
        *product(["DataLoader"], ["distributed", "generator", "seeded"], ["own state", "rank 0's"]),
        *product(["Loader", "DataLoader"], ["weighted", "numpy"], ["own state"]),
        *product(["DataLoader"], ["sequential", "shuffle", "batches"], ["own state"]),
    ],
    "lightning": [
        *product(["Loader"], ["shuffle", "seeded", "unsized"], ["kept"]),
        *product(["DataLoader"], ["shuffle", "weighted"], ["injected"]),
        *product(["DataLoader"], ["distributed", "generator", "weighted", "unsized"], ["kept"]),
    ],
    "accelerate": [
        ("Loader", "shuffle", "registered"),
        *product(["DataLoader"], ["shuffle", "weighted"], ["sharded", "dispatch_batches"]),
        *product(["DataLoader"], ["shuffle"], ["split_batches", "use_seedable_sampler"]),
        ("DataLoader", "shuffle", "dispatch_batches split_batches"),
    ],
}
EPOCH_KINDS = {
    "plain": ("whole", "limited"),
    "lightning": ("whole", "limited", "estimated"),
    "accelerate": ("whole", "limited"),
}
CELLS = {
    "-".join((framework, *setup, epochs)): (framework, *setup, epochs)
    for framework, setups in SETUPS.items()
    for setup, epochs in product(setups, EPOCH_KINDS[framework])
}


class Run:
    """One run of a cell, unbroken if `resumes_from` is None."""

    def __init__(self, root, cell, resumes_from):
        _, self.kind, self.order, self.mode, self.epochs = CELLS[cell]
        self.root, self.saves, self.resumes_from = root, root / "saves" / cell, resumes_from
        self.limit = LIMIT if self.epochs == "limited" else None
        self.seen = []
        self.seen_at = {}  # how many batches came before each save
        seed = 0 if self.mode in ("rank 0's", "injected") else distributed.get_rank()
        for seed_generator in torch.manual_seed, np.random.seed, random.seed:
            seed_generator(seed)

    def make_loader(self):
        options = ORDERS[self.order]()
        if "batch_sampler" not in options:
            options["batch_size"] = BATCH_SIZE
        if self.kind == "Loader":
            return feedd.Loader(self.root / "images", transform=TRANSFORM, **options)
        return DataLoader(ImageFolder(self.root / "images", TRANSFORM), **options)

    def step(self, batch):
        self.seen.append([batch[1].tolist(), batch[0].sum().item()])
        torch.rand(1)  # as dropout does

    def save_due(self, epoch, step, is_last):
        """`step` is None after the loop."""
        if self.resumes_from or epoch != SAVED_EPOCH:
            return None
        name = "last" if is_last else {0: "first", 1: "middle", None: "after"}.get(step)
        if name:
            self.seen_at[name] = len(self.seen)
        return name

    def loop(self, loader, save):
        """A script's own loop, which knows the epoch and the step that it resumes at."""
        starts = {None: (0, 0), "first": (SAVED_EPOCH, 1), "middle": (SAVED_EPOCH, 2)}
        first_epoch, first_step = starts.get(self.resumes_from, (SAVED_EPOCH + 1, 0))
        steps = self.limit or len(loader)
        if self.limit and first_step == 0 and self.kind == "DataLoader":
            loader.end_pass()
        for epoch in range(first_epoch, EPOCHS):
            if hasattr(loader.sampler, "set_epoch"):
                loader.sampler.set_epoch(epoch)
            batches = islice(loader, self.limit and self.limit - first_step)
            for step, batch in enumerate(batches, first_step):
                self.step(batch)
                if name := self.save_due(epoch, step, step == steps - 1):
                    save(name)
            if name := self.save_due(epoch, None, False):
                save(name)
            first_step = 0


def in_plain(run):
    loader, rank = run.make_loader(), distributed.get_rank()
    if run.resumes_from:
        owner = rank if run.mode == "own state" else 0
        loader.load_state_dict(json.loads((run.saves / f"{run.resumes_from}{owner}").read_text()))
    run.loop(
        loader,
        lambda name: (run.saves / f"{name}{rank}").write_text(json.dumps(loader.state_dict())),
    )


def in_accelerate(run):
    from accelerate import DataLoaderConfiguration

    from feedd.accelerate import Accelerator

    flags = {flag: True for flag in run.mode.split() if hasattr(DataLoaderConfiguration, flag)}
    config = DataLoaderConfiguration(use_stateful_dataloader=True, **flags)
    accelerator = Accelerator(cpu=True, dataloader_config=config)
    assert accelerator.num_processes == distributed.get_world_size()
    loader = accelerator.prepare(run.make_loader())
    if run.mode == "registered":
        accelerator.register_for_checkpointing(loader)
    if run.resumes_from:
        accelerator.load_state(run.saves / run.resumes_from, map_location="cpu")
    run.loop(loader, lambda name: accelerator.save_state(run.saves / name))


def in_lightning(run):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.zeros(1))

        def train_dataloader(self):
            return run.make_loader()

        def configure_optimizers(self):
            if run.epochs == "estimated":
                assert self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters(), 0.1)

        def training_step(self, batch):
            run.step(batch)
            return self.weight.sum()

        def on_train_batch_end(self, outputs, batch, step):
            self.save(run.save_due(self.current_epoch, step, self.trainer.is_last_batch))

        def on_train_epoch_end(self):
            self.save(run.save_due(self.current_epoch, None, False))

        def save(self, name):
            if name:
                self.trainer.save_checkpoint(run.saves / name)

    world_size = distributed.get_world_size()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=world_size,
        strategy="ddp" if world_size > 1 else "auto",
        use_distributed_sampler=run.mode == "injected",
        max_epochs=EPOCHS,
        limit_train_batches=run.limit,
        barebones=True,
    )
    trainer.fit(Module(), ckpt_path=run.resumes_from and run.saves / run.resumes_from)


def run_cell(root, cell):
    train = globals()[f"in_{CELLS[cell][0]}"]
    runs = {}
    for resumes_from in None, *SAVES:
        runs[resumes_from] = run = Run(root, cell, resumes_from)
        run.saves.mkdir(parents=True, exist_ok=True)
        train(run)
        distributed.barrier()
    whole = runs.pop(None)
    resumed = {name: [whole.seen_at[name], run.seen] for name, run in runs.items()}
    return {"whole": whole.seen, "resumed": resumed}


def run_rank(root, cells, rank, world_size):
    share = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": world_size}
    os.environ |= {name: str(value) for name, value in share.items() if world_size > 1}
    os.environ |= {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
    store = (root / f"store{world_size}").as_uri()
    distributed.init_process_group("gloo", store, timedelta(seconds=60), world_size, rank)
    results = {}
    for cell in cells:
        try:
            results[cell] = run_cell(root, cell)
        except Exception:
            results[cell] = {"error": traceback.format_exc()}
    (root / f"{world_size}-{rank}.json").write_text(json.dumps(results))


def main(folder, *frameworks):
    import accelerate  # noqa: F401
    import lightning  # noqa: F401

    torch.optim.SGD([torch.zeros(1)], 0.1)  # which imports much of PyTorch
    root, pixels = Path(folder), np.random.default_rng(0)
    for index in range(SAMPLES):
        (root / f"images/{index:02}").mkdir(parents=True)
        image = Image.fromarray(pixels.integers(0, 256, (8, 8, 3), dtype=np.uint8))
        image.save(root / f"images/{index:02}/a.ppm")
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    cells = [cell for cell in CELLS if cell.startswith(frameworks or "")]
    for world_size in 1, 2:
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=run_rank, args=(root, cells, rank, world_size), daemon=True
            )
            for rank in range(world_size)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
