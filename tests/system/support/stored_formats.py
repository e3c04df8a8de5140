"""What users store, and the loaders that it is of.

Run against a release, this writes that release's files: `stored_formats.py stored/VERSION`. It
makes its datasets in /data, since specs hold absolute paths. The datasets must never change.
"""

import io
import json
import shutil
import sys
import tarfile
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from daemons import feedctl
from doctoring import sleeping, training
from loading import augmented, contents, digest, ids, load
from token_files import counting, flat, megatron, save
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.utils.data import DistributedSampler, WeightedRandomSampler
from torchvision import datasets, transforms

import feedd
import feedd.torch

ORIGINAL_ROOT = "/data"
BRIEF_TUNING = ("--seconds", 0.05, "--warm-up", 0, "--runs", 1, "--headroom", 0)
BRIEF_TUNING += ("--max-swap", "999G", "--wait-budget", 10**7)
WORDS = ["<eos>", *"abcdefg"]


def picture(number):
    pixels = (np.arange(24 * 20 * 3) * (number + 3) // 7 + number) % 256
    return b"P6 24 20 255\n" + pixels.astype(np.uint8).tobytes()


def write_datasets(root):
    names = [f"train/{['cat', 'dog', 'fox'][n % 3]}/{n:02}.ppm" for n in range(42)]
    with tarfile.open(root / "train.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for n, name in enumerate(names):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(picture(n))
            for field, data in ("ppm", picture(n)), ("cls", b"%d" % (n % 3)):
                member = tarfile.TarInfo(f"{n:02}.{field}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    rows = [f"{name},{name.split('/')[1]}" for name in names]
    (root / "train.csv").write_text("\n".join(["path,label", *rows]))
    save(root / "numbers.npy", np.arange(60))
    save(root / "few.npy", np.arange(100, 113))
    documents = counting([n * n % 23 + 2 for n in range(90)], first=2)
    megatron(root / "documents", documents)
    flat(root / "marked.bin", [[*document, 1] for document in documents])
    lines = [" ".join(WORDS[1 + n * k % 7] for k in range(3 + n % 9)) for n in range(70)]
    (root / "text.jsonl").write_text("".join(json.dumps({"text": line}) + "\n" for line in lines))
    return root


def text(root):
    tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "a"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    options = {"tokenizer": tokenizer, "eos_token": 0, "cache_dir": root / "tokenised"}
    return feedd.Text(root / "text.jsonl", seq_len=8, **options)


def training_part(source):
    return feedd.split(source, 4, 1)[0]


def marked(root, **options):
    return feedd.Tokens(root / "marked.bin", seq_len=16, dtype="uint16", **options)


def documents(root, **options):
    return feedd.Tokens(root / "documents", seq_len=16, **options)


def numbers(root, **options):
    return feedd.Mix([(root / "numbers.npy", 2), (root / "few.npy", 1)], **options)


def shuffled(source, **options):
    return load(source, 4, shuffle=True, seed=3, **options)


def image_folder(root):
    steps = [transforms.RandomResizedCrop(8), transforms.PILToTensor()]
    return datasets.ImageFolder(root / "train", transforms.Compose(steps))


def drop_in(root, **options):
    generator = torch.Generator().manual_seed(5)
    return feedd.torch.DataLoader(image_folder(root), 4, generator=generator, **options)


NUMBER = {"number": feedd.Int(key="numbers;few")}
LOADERS = {
    "folder": lambda root: augmented(root / "train", 4),
    "rank": lambda root: augmented(root / "train", 3, rank=1, world_size=2),
    "repeats": lambda root: augmented(root / "train", 4, repeats=3),
    "blocks": lambda root: augmented(root / "train.tar", 4, shuffle_block=4),
    "manifest": lambda root: augmented(root / "train.csv", 4),
    "sampler": lambda root: load(root / "train", 4, sampler=DistributedSampler(range(42), 2, 1)),
    "mixup": lambda root: augmented(root / "train", 4, batch_transform=feedd.transforms.CutMix()),
    "packed": lambda root: shuffled(documents(root, layout="packed")),
    "text": lambda root: shuffled(text(root)),
    "range": lambda root: augmented(feedd.Split(root / "train", range=(5, None)), 4),
    "split_folder": lambda root: augmented(training_part(root / "train"), 4),
    "split_array": lambda root: shuffled(training_part(root / "numbers.npy")),
    "split_documents": lambda root: shuffled(training_part(documents(root, layout="packed"))),
    "split_marked": lambda root: shuffled(training_part(marked(root, eos_id=1))),
    "split_tokens": lambda root: shuffled(training_part(marked(root))),
    "mix": lambda root: shuffled(numbers(root), fields=NUMBER),
    "mix_in_order": lambda root: load(numbers(root), 4, fields=NUMBER, epoch_size=30),
    "split_mix": lambda root: load(training_part(numbers(root)), 4, fields=NUMBER),
    "drop_in": lambda root: drop_in(root, shuffle=True),
    "drop_in_distributed": lambda root: drop_in(root, sampler=DistributedSampler(range(42), 2, 0)),
    "drop_in_weighted": lambda root: drop_in(root, sampler=WeightedRandomSampler([1] * 42, 30)),
}


def summary(batches):
    """The ids or labels of a pass, which show how two differ, and a digest of all else."""
    batches = list(batches)
    if isinstance(batches[0], feedd.Batch):
        return {"ids": ids(batches), "digest": digest(repr(contents(batches)).encode())}
    images, labels = (torch.cat(column) for column in zip(*batches, strict=True))
    return {"labels": labels.tolist(), "digest": digest(images.numpy().tobytes())}


def record_state(name, root):
    """A state from inside the second pass, the rest of that pass, and the one after it."""
    list(loader := LOADERS[name](root))
    list(islice(batches := iter(loader), 2))
    record = {"state": loader.state_dict(), "passes": [summary(batches)]}
    if name != "drop_in_weighted":  # whose next pass draws from the script's own generator
        record["passes"].append(summary(loader))
    return record


def run_feedctl(*arguments):
    result = feedctl(*arguments)
    result.check_returncode()
    return result.stdout


def write_release(out, root):
    (out / "states").mkdir(parents=True)
    for name in LOADERS:
        (out / "states" / f"{name}.json").write_text(json.dumps(record_state(name, root)) + "\n")
    LOADERS["mixup"](root).save_spec(root / "spec.json")
    LOADERS["split_marked"](root).save_spec(root / "spec_tokens.json")
    LOADERS["drop_in"](root).save_spec(root / "spec_drop_in.json")
    setting = ("--workers", 2, "--prefetch", 2, "--warm-only", "--output", root / "tune.html")
    accepting = ("--step-time", "20ms", "--accept", root / "baseline.json")
    run_feedctl("tune", root / "spec.json", *BRIEF_TUNING, *setting, *accepting)
    with training(augmented(root / "train", 4, name="train"), sleeping(0.01)):
        (root / "doctor.json").write_text(run_feedctl("doctor", "--json", "--seconds", 1))
    (root / "doctor.txt").write_text(run_feedctl("doctor", root / "doctor.json"))
    for pattern in "spec*", "baseline.json", "doctor.*":
        for path in root.glob(pattern):
            shutil.copy(path, out)


if __name__ == "__main__":
    write_release(Path(sys.argv[1]), write_datasets(Path(ORIGINAL_ROOT)))
