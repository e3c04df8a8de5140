"""Trains on scikit-learn's digits with PyTorch's DataLoader and with feedd's, over three seeds."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from statistics import mean, variance

import numpy as np
import torch
from daemons import Daemon
from PIL import Image

SCRIPT = Path(__file__).with_name("train_digits.py")
IMPORTS = ("from torch.utils.data import DataLoader", "from feedd.torch import DataLoader")


def save_images(root):
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = root / ("train" if index % 4 else "test") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 255 / 16).astype(np.uint8)).save(folder / f"{index}.png")


def accuracies(root, seeds, epochs):
    """PyTorch's for each seed, and feedd's."""
    before, _, after = SCRIPT.read_text().partition(IMPORTS[0])
    for line in IMPORTS:
        exec(compile(before + line + after, SCRIPT, "exec"), script := {})
        yield [script["train"](root, seed, epochs) for seed in seeds]


def main():
    parser = argparse.ArgumentParser(prog="./dev digits", description=__doc__)
    parser.add_argument("epochs", nargs="?", type=int, default=15, help="default: 15")
    epochs = parser.parse_args().epochs
    if epochs < 1:
        parser.error("it takes at least 1 epoch")
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FEEDD_CACHE_DIR"] = f"{scratch}/cache"
        daemon = Daemon()
        os.environ["FEEDD_RUNTIME_DIR"] = str(daemon.directory)
        try:
            save_images(Path(scratch))
            stock, ours = accuracies(Path(scratch), range(3), epochs)
        finally:
            daemon.stop()
    for line, results in zip(IMPORTS, (stock, ours), strict=True):
        print(f"{line:42}", *(f"{each:.1%}" for each in results), f" mean {mean(results):.1%}")
    # Student's t at 95%, for two groups of three.
    noise = 2.78 * ((variance(stock) + variance(ours)) / 3) ** 0.5
    difference = abs(mean(stock) - mean(ours))
    print(f"The means differ by {difference:.2%}, and seed noise allows {noise:.2%}.")
    sys.exit(difference > noise)


if __name__ == "__main__":
    main()
