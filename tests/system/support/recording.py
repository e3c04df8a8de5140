"""Runs code as a swapped DataLoader would, and makes images and random Datasets for it."""

import copy
import io
import pickle
import random
from contextlib import contextmanager
from unittest import mock

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter, ImageOps
from torchvision import transforms as v1
from torchvision.transforms import functional, v2

from feedd._recording import fetcher
from feedd._recording.counts import Counts
from feedd._recording.iterators import recording_iterator

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


class Swapped(torch.utils.data.DataLoader):
    """What install() makes of PyTorch's class, without changing that for other tests."""

    _get_iterator = recording_iterator


class Calls(torch.utils.data.Dataset):
    """Sample i is `function(i)`."""

    def __init__(self, function, length=1):
        self.function, self.length = function, length

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.function(index)


@contextmanager
def counting():
    """Gives a list that gets the Counts of each batch with images that this process fetches."""
    seen, finish = [], fetcher.Fetch.finish

    def spy(fetch):
        finish(fetch)
        seen.append(fetch.counts)

    with mock.patch.object(fetcher.Fetch, "finish", spy):
        yield seen


def unchanged(batch):
    return batch


def recorded(function):
    """The result of `function()` within a fetch, and the fetch's Counts."""
    with counting() as seen:
        (result,) = Swapped(Calls(lambda _: function()), batch_size=None, collate_fn=unchanged)
    return result, seen[0] if seen else Counts()


def photo(width=96, height=80, seed=0):
    """Smooth colours, hard edges and noise."""
    rng = np.random.default_rng(seed)
    coarse = Image.fromarray(rng.integers(0, 256, (5, 6, 3), dtype="uint8"))
    pixels = np.array(coarse.resize((width, height), Image.BICUBIC)).astype(int)
    pixels[height // 3 : height // 2, width // 4 :] = rng.integers(0, 256, 3)
    return Image.fromarray((pixels + rng.integers(-20, 20, pixels.shape)).clip(0, 255).astype("u1"))


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def write_assorted_images(folder):
    """Files of many kinds, sound and damaged. Returns their paths."""
    turned = Image.Exif()
    turned[0x0112] = 6
    whole = encoded(photo(120, 90, 1), quality=90)
    files = {
        "plain.jpg": whole,
        "tall.jpg": encoded(photo(70, 131, 2), subsampling=0),
        "wide.jpg": encoded(photo(203, 67, 3), subsampling=1, restart_marker_rows=1),
        "grey.jpg": encoded(photo(seed=4).convert("L")),
        "turned.jpg": encoded(photo(seed=5), exif=turned),
        "progressive.jpg": encoded(photo(seed=6), progressive=True),
        "cmyk.jpg": encoded(photo(seed=7).convert("CMYK")),
        "rgb.png": encoded(photo(seed=8), "PNG"),
        "alpha.png": encoded(photo(seed=9).convert("RGBA"), "PNG"),
        "gif.jpg": encoded(photo(seed=10), "GIF"),
        "cut.jpg": whole[:-300],
        "unended.jpg": whole[:-2],
        "garbled.jpg": whole[:1500] + bytes(range(256)) + whole[1756:],
        "text.jpg": b"not an image",
    }
    for name, data in files.items():
        (folder / name).write_bytes(data)
    return [folder / name for name in files] + [folder / "missing.jpg"]


# Calls for random programs. Each takes an image, and draws from a global generator.


def _box(image):
    left, top = random.randint(-5, image.width // 2), random.randint(-5, image.height // 2)
    return left, top, left + random.randint(20, 70), top + random.randint(20, 70)


def _drawn_on(image):
    ImageDraw.Draw(image).line((0, 0, 30, np.random.randint(30)), fill="white")
    return image


def _poked(image):
    before = image.copy()
    image.load()[1, 2] = image.getpixel((3, 4))
    return image if random.random() < 0.5 else before


def _pasted(image):
    canvas = Image.new(image.mode, (64, 64))
    canvas.paste(image, (random.randint(-9, 9), 3))
    return canvas


def _thumbnail(image):
    image.thumbnail((40, 40), Image.NEAREST)
    return image


def _enhanced_twice(image):
    enhancer = ImageEnhance.Contrast(image)
    return Image.blend(enhancer.enhance(1.3), enhancer.degenerate, 0.25)


def _closed(image):
    if random.random() < 0.3:
        image.close()
    return image


def _size():
    return random.randint(16, 110), random.randint(16, 110)


MOVES = [
    lambda image: image.crop(_box(image)),
    lambda image: image.transpose(random.randrange(7)),
    lambda image: image.resize(_size(), Image.NEAREST),
    lambda image: image.rotate(random.uniform(-99, 99), expand=random.random() < 0.5, fillcolor=7),
    lambda image: ImageOps.expand(image, (1, 2, 3, random.randint(-2, 4)), "teal"),
    lambda image: functional.pad(image, 3, 0, random.choice(["edge", "reflect", "symmetric"])),
    lambda image: pickle.loads(pickle.dumps(image)),
    lambda image: Image.fromarray(np.array(image)[::-1]),
    copy.deepcopy,
    ImageOps.exif_transpose,
    v1.Compose([v1.RandomCrop(24, padding=2)]),
    v2.RandomCrop(30, pad_if_needed=True, padding_mode="edge"),
    v1.CenterCrop(40),
    v1.Compose([v1.RandomHorizontalFlip()]),
    v2.RandomVerticalFlip(),
    v2.RandomAffine(20, (0.1, 0.1), shear=5, fill={Image.Image: 99, "others": 1}),
    _drawn_on,
    _poked,
    _pasted,
    _closed,
]
OTHER_EXACT = [
    lambda image: image.convert(random.choice(["L", "RGB", "RGBA", "HSV"])).convert("RGB"),
    lambda image: image.convert("L"),
    lambda image: image.point(lambda level: level * 3 // 2 if level < 99 else level),
    lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0, 2.5))),
    lambda image: image.filter(ImageFilter.EDGE_ENHANCE),
    lambda image: ImageEnhance.Sharpness(image).enhance(random.uniform(0, 2)),
    lambda image: ImageOps.solarize(image, random.randrange(256)),
    lambda image: ImageOps.posterize(image, random.randint(0, 8)),
    lambda image: ImageOps.autocontrast(image, cutoff=2),
    lambda image: Image.merge(image.mode, image.split()[::-1]),
    ImageOps.autocontrast,
    ImageOps.equalize,
    v1.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v2.ColorJitter(0.4, 0.4, 0.4, 0.1),
    v1.RandomGrayscale(0.5),
    v1.RandAugment(),
    v2.TrivialAugmentWide(),
    v2.RandomPerspective(),
    _thumbnail,
    _enhanced_twice,
]
# With how many levels each may differ by. Only MOVES follow one, since other calls magnify that.
ROUNDED = [
    (lambda image: image.resize(_size(), random.randint(1, 5)), 2),
    (lambda image: image.rotate(random.uniform(-30, 30), random.choice([2, 3])), 1),
    (v1.RandomResizedCrop(48), 1),
    (v2.Resize(33), 1),
    (v1.GaussianBlur(5), 1),
    (v2.GaussianBlur(7), 1),
]
# With the value of one level.
ENDINGS = [
    (lambda image: image, 1),
    (np.array, 1),
    (functional.pil_to_tensor, 1),
    (functional.to_tensor, 1 / 255),
    (v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)]), 1 / 255 / min(STD)),
    (v1.Compose([v1.ToTensor(), v1.RandomHorizontalFlip(), v1.RandomErasing()]), 1 / 255),
    (
        v1.Compose([v1.PILToTensor(), v1.RandomCrop(16, 2), v1.ConvertImageDtype(torch.float)]),
        1 / 255,
    ),
    (
        v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, True), v2.Normalize([0.5], [0.5])]),
        2 / 255,
    ),
    (
        v2.Compose([v2.ToImage(), v2.CenterCrop(20), v2.ToDtype(torch.float16), v2.ToPureTensor()]),
        1,
    ),
    (v2.Compose([v2.PILToTensor(), v2.ToDtype(torch.int64)]), 1),
]


def _open_path(path):
    return Image.open(path)


def _open_and_close(path):
    with open(path, "rb") as file:
        return Image.open(file).convert("RGB")


def _open_in_block(path):
    with Image.open(path) as image:
        if random.random() < 0.9:
            image.load()
    return image


def _open_bytes(path):
    image = Image.open(io.BytesIO(path.read_bytes()))
    image.load()
    image.getexif()
    return ImageOps.exif_transpose(image).convert("RGB")


def _open_draft(path):
    image = Image.open(path)
    image.draft("RGB", (40, 40))
    return image.convert("RGB")


OPENINGS = [_open_path, _open_and_close, _open_in_block, _open_bytes, _open_bytes, _open_draft]


class RandomDataset(torch.utils.data.Dataset):
    """A program that `seed` chooses. `tolerance` is how far its values may be from Pillow's."""

    def __init__(self, paths, seed):
        choose = random.Random(seed)
        self.paths = choose.sample(paths, 8)
        self.open = choose.choice(OPENINGS)
        self.calls = choose.choices(MOVES + OTHER_EXACT, k=choose.randint(0, 4))
        levels = 0
        if choose.random() < 0.5:
            call, levels = choose.choice(ROUNDED)
            self.calls += [call, *choose.choices(MOVES, k=choose.randint(0, 2))]
        self.has_one_size = choose.random() < 0.6
        if self.has_one_size:
            self.calls += [lambda image: image.convert("RGB"), v1.CenterCrop(32)]
        self.ending, level = choose.choice(ENDINGS)
        self.tolerance = levels * level + 2e-6
        self.views, self.catches = choose.choice([1, 1, 2]), choose.random() < 0.6

    def __len__(self):
        return len(self.paths)

    def _view(self, image):
        for call in self.calls:
            image = call(image)
        image.load()  # raises if it was closed
        described = f"{type(image).__name__} {image.mode} {image.size} {sorted(image.info)}"
        return self.ending(image), described

    def __getitem__(self, index):
        try:
            image = self.open(self.paths[index])
            views = [self._view(image.copy() if n else image) for n in range(self.views)]
        except Exception:
            if not self.catches or index == 0:
                raise
            return self[index - 1]
        draws = random.random(), np.random.rand(), torch.rand(())
        return {"views": views, "draws": draws, "name": self.paths[index].name}


def memory_order(array):
    """The dimensions from the innermost in memory, which decides whether `view` works."""
    strides = torch.as_tensor(array).stride()
    return sorted((n for n, size in enumerate(array.shape) if size > 1), key=strides.__getitem__)


def assert_alike(ours, theirs, tolerance=0):
    """The same structure, types and layout, with images within `tolerance` and all else equal."""
    assert type(ours) is type(theirs)
    if isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_alike(list(ours.values()), list(theirs.values()), tolerance)
    elif isinstance(theirs, list | tuple):
        for one, other in zip(ours, theirs, strict=True):
            assert_alike(one, other, tolerance)
    elif isinstance(theirs, Image.Image):
        assert ours.mode == theirs.mode
        assert_alike(np.array(ours), np.array(theirs), tolerance)
    elif isinstance(theirs, np.ndarray | torch.Tensor):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert memory_order(ours) == memory_order(theirs)
        difference = (torch.as_tensor(ours).double() - torch.as_tensor(theirs).double()).abs()
        assert difference.numel() == 0 or difference.max() <= (tolerance if theirs.ndim > 1 else 0)
    else:
        assert ours == theirs
