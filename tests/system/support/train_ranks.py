"""One rank of a small training run: torchrun ... train_ranks.py IMAGES RESULTS."""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn

import feedd
from feedd import transforms


def main(images_folder, results):
    steps = [transforms.RandomResizedCrop(8), transforms.ToTensor()]
    steps.append(transforms.Normalize([0.4] * 3, [0.25] * 3))
    loader = feedd.Loader(images_folder, batch_size=4, shuffle=True, transform=steps)
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, len(loader.dataset.classes)))
    distributed.init_process_group("gloo")
    model = nn.parallel.DistributedDataParallel(network)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    epochs = []
    for _ in range(5):
        losses, seen = [], []
        for batch in loader:
            images, labels = batch
            each = nn.functional.cross_entropy(model(images), labels, reduction="none")
            loss = (each * batch.valid).mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
            seen += batch.ids[batch.valid].tolist()
        epochs.append({"loss": sum(losses), "ids": seen, "state": loader.state_dict()})
    Path(results, f"{distributed.get_rank()}.json").write_text(json.dumps(epochs))
    distributed.barrier()
    distributed.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
    # Gloo's threads may still be freeing tensors, and abort if the interpreter shuts down.
    os._exit(0)
