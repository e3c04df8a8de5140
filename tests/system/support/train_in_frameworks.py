"""Runs the manual's Lightning and Accelerate examples, and records what each rank was given.

It is one process that forks its ranks, since importing the frameworks takes longer than the rest.
"""

import json
import sys
from itertools import islice
from pathlib import Path

import accelerate
import torch
import torchvision

import feedd
from feedd.accelerate import Accelerator, skip_first_batches
from feedd.torch import DataLoader

sys.path.append(str(Path(__file__).resolve().parents[3] / "docs/examples"))
import train_accelerate
import train_lightning

folder, output = sys.argv[1], Path(sys.argv[2])
del torchvision.datasets.folder.Image  # so that a stock loader fails


def record(name, *values):
    with (output / f"{name}.jsonl").open("a") as file:
        print(json.dumps(values), file=file)


def run_lightning(name, checkpoints, **options):
    def on_train_batch_start(module, batch, _):
        images, labels = batch
        sums = images.sum((1, 2, 3)).tolist()
        record(f"{name}-{module.global_rank}", module.current_epoch, labels.tolist(), sums)

    train_lightning.Classifier.on_train_batch_start = on_train_batch_start
    quiet = {"accelerator": "cpu", "enable_progress_bar": False, "enable_model_summary": False}
    train_lightning.main(folder, output / checkpoints, **quiet, **options)


def resume_in_accelerate():
    def prepare():
        config = accelerate.DataLoaderConfiguration(use_stateful_dataloader=True)
        accelerator = Accelerator(dataloader_config=config)
        dataset = train_accelerate.ImageFolder(folder, feedd.transforms.CenterCrop(4))
        return accelerator, accelerator.prepare(DataLoader(dataset, 8, shuffle=True))

    accelerator, loader = prepare()
    batches = iter(loader)
    list(islice(batches, 2))
    accelerator.save_state(output / "state")
    accelerator.wait_for_everyone()
    rest = [labels.tolist() for _, labels in batches]
    accelerator, loader = prepare()
    accelerator.load_state(output / "state", map_location="cpu")
    resumed = [labels.tolist() for _, labels in loader]
    skipped = len(list(skip_first_batches(loader, 3)))
    record(f"accelerate-{accelerator.process_index}", rest, resumed, skipped)


def in_accelerate():
    train_accelerate.main(folder)
    resume_in_accelerate()
    sys.stdout.flush()


torch.set_num_threads(1)
torch.manual_seed(0)
accelerate.debug_launcher(in_accelerate, num_processes=2)
ranks = {"strategy": "ddp_fork", "devices": 2}
run_lightning("whole", "whole", **ranks)
run_lightning("cut", "cut", **ranks, max_steps=6)
run_lightning("cut", "cut", **ranks)
run_lightning("alone", "alone", max_steps=3)
run_lightning("alone", "alone")

train_lightning.DataLoader = lambda dataset, **options: feedd.Loader(
    dataset.root, transform=dataset.transform, **options
)
run_lightning("loader", "loader", **ranks, max_steps=6)
run_lightning("loader", "loader", **ranks)
