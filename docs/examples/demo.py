"""Loads a folder of images as a training loop would: ./dev demo [DIR]."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image, ImageOps

import feedd
from feedd import transforms as T

SECONDS = 3


def make_images(folder: Path) -> None:
    for colour in ("crimson", "gold", "seagreen", "steelblue"):
        (folder / colour).mkdir()
        for index in range(40):
            half = 1.5 * 0.93**index
            region = (-0.745 - half, 0.113 - half * 0.75, -0.745 + half, 0.113 + half * 0.75)
            fractal = ImageOps.equalize(Image.effect_mandelbrot((500, 375), region, 60))
            ImageOps.colorize(fractal, "black", "white", colour).save(
                folder / colour / f"{index}.jpg", quality=90
            )


def load(folder: Path) -> None:
    transform = T.Compose(
        [
            T.RandomResizedCrop(224),
            T.RandomHorizontalFlip(),
            T.ToTensor(),
            T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
        ]
    )
    with feedd.Loader(
        folder, batch_size=32, shuffle=True, transform=transform, output="numpy", name="demo"
    ) as loader:
        print(f"{len(loader.dataset)} images in {len(loader.dataset.classes)} classes")
        for name, values in loader.peek().asdict().items():
            print(f"  {name}: {values.dtype} {values.shape}")

        images, began = 0, time.monotonic()
        while (elapsed := time.monotonic() - began) < SECONDS:
            for batch in loader:
                images += len(batch["image"])
                if time.monotonic() - began > SECONDS:
                    break
        print(f"{images} images in {elapsed:.1f} s: {images / elapsed:.0f} a second")
        print("\n$ feedctl status", flush=True)
        subprocess.run(["feedctl", "status"], check=False)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="default: images made on the spot")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory(prefix="feedd-demo-") as scratch:
        if folder is None:
            make_images(folder := Path(scratch))
        try:
            load(folder)
        except feedd.Error as error:
            sys.exit(f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
