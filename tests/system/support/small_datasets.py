"""A tiny dataset of each kind. Each function writes one, and gives its source and its fields."""

import bz2
import functools
import gzip
import io
import json
import lzma
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
import token_files
from loading import AUGMENT, load
from mosaic import import_streaming
from PIL import Image
from shards import encoded, write_tar

import feedd

LABELLED = {"image": "Image", "label": "Int"}


def write_classes(root, codecs):
    for number, codec in enumerate(codecs):
        (root / f"class{number % 2}").mkdir(exist_ok=True)
        (root / f"class{number % 2}/{number}.{codec}").write_bytes(encoded(number, codec))
    return root


def image_folder(root):
    (write_classes(root, ["jpeg", "png", "bmp", "ppm"]) / "left_out.gif").touch()
    return root, LABELLED


def webp_and_tiff(root):
    return write_classes(root, ["webp", "tiff"]), LABELLED


def views_and_mask(root):
    view = {"type": "Image", "key": "image"}
    Image.new("L", (16, 12), 3).save(root / "0.pgm")
    return root, {"image": view, "other": view, "mask": {**view, "type": "Mask", "fill": -1}}


def manifest(root):
    """Should the first file seem not to exist, the masks would pass for the images."""
    write_classes(root, ["ppm"] * 2)
    (root / "list.csv").write_text(
        "Title\nimage,mask_file_name,label,score\nclass0/0.ppm,class1/1.ppm,\"['b']\",[1]\n",
        "utf-16",
    )
    row = {"image": "class1/1.ppm", "mask_file_name": "class0/0.ppm", "label": ["a"], "score": [2]}
    (root / "more.jsonl").write_text(json.dumps(row))
    fields = {"image": "Image", "mask": "Bytes", "label": "MultiHot", "score": "Array"}
    return root / "{list.csv,more.jsonl}", {**fields, "path": "Str"}


def webdataset(root):
    np.save(array := io.BytesIO(), np.asfortranarray(np.arange(6).reshape(2, 3)))
    packers = [bytes, gzip.compress, bz2.compress, lambda plain: lzma.compress(plain, preset=0)]
    for number, pack in enumerate(packers):
        members = {"cls": b"%d" % number, "txt.gz": gzip.compress(b"text"), "npy": array.getvalue()}
        path = write_tar(root / f"{number}.tar", [(f"a.{key}", members[key]) for key in members])
        path.write_bytes(pack(path.read_bytes()))
    return root / "{0,[1-3]}.tar", {"cls": "Int", "txt": "Str", "npy": "Array"}


def indexed_tar(root):
    write_tar(root / "0.tar", [(f"{key}.txt", b"text") for key in "abcd"])
    lines = [f"txt {1536 + 2048 * number} 4 {key}.txt\n" for number, key in enumerate("abcd")]
    (root / "0.idx").write_text("".join(["v1.2 4\n", *lines]))
    return root / "0.tar", {"txt": "Str"}


def regrouped_and_numbered(root):
    members = [(f"{key}.gif", encoded(number, "gif")) for number, key in enumerate("abc")]
    members += [
        (f"{key}.cls", name) for key, name in zip("cab", [b"cat", b"dog", b"0"], strict=True)
    ]
    part = feedd.Split(write_tar(root / "0.tar", members), fraction=(0, 1))
    fields = {"image": {"type": "Image", "key": "gif"}, "cls": "Int"}
    return part, fields, ["dog", "cat"]


def photos(root):
    pixels = np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95)
    shard = write_tar(root / "0.tar", [(f"{key}.jpg", file.getvalue()) for key in "ab"])
    return shard, {"image": {"type": "Image", "key": "jpg"}}


def audio(root):
    members = []
    for kind, rate in [("wav", 8000), ("flac", 11025)]:
        soundfile.write(file := io.BytesIO(), np.sin(np.arange(400)) / 2, rate, format=kind)
        members.append((f"{kind}.clip", file.getvalue()))
    clip = {"type": "Audio", "sample_rate": 8000, "length": 300}
    return write_tar(root / "0.tar", members), {"clip": clip}


def npy(root):
    """Should the folder seem not to exist, its name would pass for a pattern."""
    for step, name in enumerate(["v[1]", "v1"], 1):
        (root / name).mkdir()
        np.save(root / name / "wave.npy", np.arange(12, dtype=">f4").reshape(3, 4))
        np.save(root / name / "count.npy", np.arange(3) * step)
    return root / "v[1]/*.npy", {"wave": "Array", "count": "Int"}


def mds(root):
    columns = {"image": "pil", "label": "int", "tokens": "ndarray"}
    with import_streaming().MDSWriter(out=str(root), columns=columns, compression="zstd") as writer:
        for number in range(3):
            image = Image.open(io.BytesIO(encoded(number))).convert("L")
            writer.write({"image": image, "label": number, "tokens": np.arange(3) + number})
    return root, {**LABELLED, "tokens": "Array"}


def arrow(root):
    words = pa.array(["a", "b", "a"]).dictionary_encode()
    table = pa.table({"word": words, "flags": [[True, False]] * 3})
    for codec in ("lz4", "zstd"):
        options = pa.ipc.IpcWriteOptions(compression=codec)
        with pa.ipc.new_file(root / f"{codec}.arrow", table.schema, options=options) as writer:
            writer.write_table(table)
    return root / "*.arrow", {"word": "Str", "flags": "Array"}


def parquet(root):
    table = pa.table({"blob": [bytes(20_000), b"b"], "flags": [[True, False]] * 2})
    for codec in ("snappy", "gzip", "brotli", "zstd"):
        pq.write_table(table, root / f"{codec}.parquet", compression=codec)
    return root, {"blob": "Bytes", "flags": "Array"}


def huggingface(root):
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["cat", "dog"])}
    rows = {"image": [{"bytes": encoded(number, "ppm")} for number in range(2)], "label": [1, 0]}
    datasets.Dataset.from_dict(rows, datasets.Features(features)).save_to_disk(root)
    return root, LABELLED


def packed_tokens(root):
    """Should the .idx seem not to exist, the .bin would pass for flat tokens."""
    documents = token_files.counting([3, 7, 2])
    path = token_files.megatron(root / "tokens", documents)
    options = {"labels": token_files.npy(root / "labels.npy", documents[::-1]), "dtype": "uint16"}
    tokens = feedd.Tokens(path, seq_len=4, layout="packed", extras=["cu_seqlens"], **options)
    return tokens, {"inputs": "Array", "targets": "Array", "cu_seqlens": "Offsets"}


def litdata(root):
    folder = token_files.litdata(root / "set", token_files.counting([3, 7, 2]), per_chunk=2)
    return feedd.Split(feedd.Tokens(folder, seq_len=2), fraction=(0.2, 1)), {"inputs": "Array"}


def mix_of_splits(root):
    documents = [[2, 1], [3, 4, 5, 1], [6, 7, 1]]
    marked = feedd.Tokens(token_files.llmc(root / "a.bin", documents), seq_len=2, eos_id=1)
    column = feedd.Tokens(token_files.arrow(root / "b.arrow", {"ids": documents}), seq_len=2)
    parts = feedd.Split(marked, fraction=(0.5, 1)), feedd.Split(column, range=(1, 2))
    return feedd.Mix([(parts[0], 1), (parts[1], 1)]), {"inputs": "Array", "targets": "Array"}


KINDS = [image_folder, webp_and_tiff, views_and_mask, manifest, webdataset, photos, audio, npy, mds]
KINDS += [arrow, parquet, huggingface, packed_tokens, mix_of_splits]


def opener(kind, root, seen_at=None):
    """Writes it, and gives a function that opens it. `seen_at` is another path to `root`."""
    root.mkdir()
    link = root.with_name(f"{root.name}-link")
    link.symlink_to(root)
    source, specs = kind(link)
    link.unlink()
    link.symlink_to(seen_at or root)
    fields = {}
    for name, spec in specs.items() if isinstance(source, Path) else ():
        options = {"type": spec} if isinstance(spec, str) else dict(spec)
        fields[name] = getattr(feedd, options.pop("type"))(**options)
    given = {"fields": fields or None, "transform": AUGMENT if "image" in specs else None}
    return functools.partial(load, source, 2, shuffle=True, **given)
