"""One function for each fuzz target, named as it is. All that they yield is sound and tiny."""

import bz2
import gzip
import io
import json
import lzma
import re
import struct
import tarfile
from collections.abc import Iterator
from itertools import accumulate, cycle
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from PIL import Image, PngImagePlugin

Seeds = Iterator[bytes]


def files(first: bytes, others: dict[str, bytes]) -> bytes:
    """As dataset.h describes."""
    return first + b"".join(f"\n--next file: {n}\n".encode() + b for n, b in others.items())


def as_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def zstd(plain: bytes) -> bytes:
    return pa.compress(plain, "zstd", asbytes=True)


def gz(plain: bytes) -> bytes:
    return gzip.compress(plain, mtime=0)


def npy_file(array: np.ndarray, version: tuple[int, int] = (1, 0)) -> bytes:
    np.lib.format.write_array(file := io.BytesIO(), array, version)
    return file.getvalue()


def npy() -> Seeds:
    for dtype in ["?", "i1", "u1", "<i2", ">u2", ">i4", "<u4", "<i8", ">u8", "<f2", ">f4", "<f8"]:
        yield npy_file(np.ones((2, 3), dtype))
    yield npy_file(np.ones((1, 1, 2, 1, 1, 1, 1, 2), "u1"), (2, 0))
    yield npy_file(np.ones((3, 0), "f4"), (3, 0))
    yield files(npy_file(np.ones((2, 2, 2, 3), "u1")), {"1.npy": npy_file(np.arange(2))})


def tar_file(members: dict[str, bytes | str], dialect: int = tarfile.USTAR_FORMAT) -> bytes:
    """A member that is a string is a hard link to that name."""
    blocks = b""
    for name, content in members.items():
        info = tarfile.TarInfo(name)
        if isinstance(content, str):
            info.type, info.linkname, content = tarfile.LNKTYPE, content, b""
        info.size, info.pax_headers = len(content), {"size": str(len(content))}
        blocks += info.tobuf(dialect) + content + bytes(-len(content) % 512)
    return blocks + bytes(512)


def tar() -> Seeds:
    plain = tar_file({"a.cls": b"1", "a.TXT.gz": gz(b"one") + gz(b"two"), "b.cls": "a.cls"})
    yield plain
    yield tar_file({"__meta__/a.json": b"", "a.pkl": b"", "d" * 110 + "/a.jpg": b"x"})
    long = "n" * 101
    for dialect in (tarfile.GNU_FORMAT, tarfile.PAX_FORMAT):
        yield tar_file({f"{long}.txt": b"x", "b.txt": f"{long}.txt"}, dialect)
    for compress in (gz, zstd, bz2.compress, lambda data: lzma.compress(data, preset=0)):
        yield compress(plain[:700]) + compress(plain[700:])
    yield files(tar_file({"a.npy": b""}), {"1.tgz": gz(plain)})
    members: dict[str, bytes | str] = {f"{key}.txt": b"x" for key in "abcde"}
    for dialect, stride in [(tarfile.USTAR_FORMAT, 1024), (tarfile.PAX_FORMAT, 2048)]:
        lines = [f"txt {(n + 1) * stride - 512} 1 {name}\n" for n, name in enumerate(members)]
        index = "".join(["v1.2 5\n", *lines]).replace("a.txt", "\\141.txt").encode()
        yield files(tar_file({**members, "f.txt": "b.txt"}, dialect), {"0.idx": index})


def mds_files(
    columns: list[tuple[str, int | None, bytes]], codec: str | None = None
) -> dict[str, bytes]:
    """Two samples. A column is its encoding, its size if that is fixed, and its value."""
    lengths = [len(value) for _, size, value in columns if size is None]
    sample = struct.pack(f"<{len(lengths)}I", *lengths) + b"".join(c[2] for c in columns)
    shard = struct.pack("<4I", 2, *accumulate([16, len(sample), len(sample)])) + 2 * sample
    entry = {
        "format": "mds",
        "version": 2,
        "samples": 2,
        "column_names": [f"c{number}" for number in range(len(columns))],
        "column_encodings": [encoding for encoding, _, _ in columns],
        "column_sizes": [size for _, size, _ in columns],
        "compression": codec,
        "raw_data": {"basename": "s", "bytes": len(shard)},
        "zip_data": codec and {"basename": "z"},
    }
    compressors = {"zstd": zstd, "gz": gz, "bz2": bz2.compress}
    stored = {"z": compressors[codec](shard)} if codec else {"s": shard}
    return {
        "index.json": as_json({"shards": [entry] * (1 if codec else 2), "version": 2}),
        **stored,
    }


def mds_dataset(columns: list[tuple[str, int | None, bytes]], codec: str | None = None) -> bytes:
    stored = mds_files(columns, codec)
    return files(stored.pop("index.json"), stored)


def mds() -> Seeds:
    numbers = [("int", 8, bytes(8)), ("float16", 2, bytes(2)), ("uint8", 1, b"\1")]
    yield mds_dataset([*numbers, ("str", None, b"text"), ("pkl", None, b"")])
    yield mds_dataset([("str_int", None, b"-12"), ("str_float", None, b"1.5e3")])
    yield mds_dataset([("str_decimal", None, b"0.25"), ("json", None, b"{}"), ("png", None, b"x")])
    for mode, size in [(b"1", 2), (b"L", 4), (b"LA", 8), (b"RGB", 12), (b"CMYK", 16)]:
        yield mds_dataset([("pil", None, struct.pack("<3I", 2, 2, len(mode)) + mode + bytes(size))])
    shape = bytes([2 << 2, 2, 3])  # two dimensions of one byte each
    yield mds_dataset([("ndarray", None, bytes([8]) + shape + bytes(6))])
    yield mds_dataset([("ndarray:int16", None, shape + bytes(12))])
    yield mds_dataset([("ndarray:float32:2,1", 8, bytes(8))])
    for codec in ("zstd", "gz", "bz2"):
        yield mds_dataset([("bytes", None, b"abc")], codec)


def arrow_file(*tables: pa.Table, seekable: bool = False, **options: Any) -> bytes:
    new = pa.ipc.new_file if seekable else pa.ipc.new_stream
    file = io.BytesIO()
    with new(file, tables[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        for table in tables:
            writer.write_table(table)
    return file.getvalue()


def arrow() -> Seeds:
    numbers = pa.table({"i": [1, 2], "f": [0.5, 1.5], "b": [True, False]})
    lists = pa.table(
        {
            "l": [[[1], [2]], [[3], [4]]],
            "x": pa.array([[True, False]] * 2, pa.list_(pa.bool_(), 2)),
            "w": pa.array([b"ab", b"cd"], pa.binary(2)),
            "s": pa.array(["a", "bc"], pa.large_string()),
        }
    )
    words = [
        pa.table({"d": pa.DictionaryArray.from_arrays(pa.array([0, n - 1], "i1"), list("abc"[:n]))})
        for n in (2, 3)
    ]
    texts = pa.array(["short", None, "more than twelve bytes"], pa.string_view())
    views = pa.table({"v": texts, "d": texts.dictionary_encode()})
    turn = pa.struct({"role": pa.string_view(), "text": pa.string(), "x": pa.float32()})
    chats = [[{"role": "more than twelve bytes", "text": '"\n', "x": 0.1}, None], None]
    nested = pa.table({"c": pa.array(chats, pa.list_(turn)), "s": [{"b": True, "n": None}] * 2})
    for table in (numbers, lists, words[0], views, nested):
        yield arrow_file(table)
        yield arrow_file(table, table, seekable=True)
        yield arrow_file(table, compression="lz4")
        yield arrow_file(table, compression="zstd")
    yield arrow_file(*words, emit_dictionary_deltas=True)
    yield arrow_file(numbers, use_legacy_format=True)
    yield arrow_file(pa.table({"t": pa.array([1], pa.timestamp("s")), "n": [None], "i": [1]}))
    yield arrow_file(pa.table({"i": [1] * 4 + [None] + [1] * 4}))
    yield files(arrow_file(numbers), {"1.arrow": arrow_file(numbers)})

    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["a", "b"]}}
    pictures = pa.table({"image": [{"bytes": b"x", "path": "p"}], "label": [1]})
    metadata = {"huggingface": as_json({"info": {"features": features}})}
    yield arrow_file(pictures.replace_schema_metadata(metadata))
    apart = pa.table({"image": [{"bytes": None, "path": "/data/.p"}]}, pictures.select([0]).schema)
    yield files(arrow_file(apart), {".p": b"x"})
    folder = {
        "state.json": as_json({"_data_files": [{"filename": "0.arrow"}]}),
        "dataset_info.json": as_json({"features": features}),
    }
    yield files(arrow_file(pictures), folder)


def token_corpora() -> Iterator[tuple[dict[str, bytes], dict[str, Any]]]:
    """Files, and the options that they need."""
    words = np.array([3, 4, 1, 1, 5, 6, 7, 8, 9, 2, 3, 1], "u2")
    flat, labels = words.tobytes(), np.where(words > 4, words.astype("i2"), -100)

    def llmc(magic: int, version: int, dtype: str) -> bytes:
        header = struct.pack("<3i", magic, version, len(words)).ljust(1024, b"\0")
        return header + words.astype(dtype).tobytes()

    index = b"MMIDIDX\0\0" + struct.pack("<QB2Q4i", 1, 8, 4, 4, 3, 0, 7, 2)
    index += struct.pack("<8q", 0, 6, 6, 20, 0, 1, 2, 4)
    megatron = {"t.bin": flat, "t.idx": index}
    yield {"t0": flat, "t1": flat[:2], "t2": flat}, {"dtype": "uint16", "eos_id": 1}
    yield {"t0": llmc(20240520, 1, "u2"), "t1": llmc(20240801, 7, "u4")}, {"bos_id": 1}
    yield {"t": npy_file(words.astype(">i8")), "l": npy_file(labels)}, {"eos_id": 1, "labels": 1}
    yield {"t0": npy_file(words.reshape(4, 3)), "t1.bin": flat, "t1.idx": index + bytes(4)}, {}
    yield megatron, {"vocab_size": 10, "output_dtype": "int32"}
    yield {**megatron, "l": (words > 4).tobytes()}, {"mask": 1, "labels_dtype": "uint8"}
    chunk = struct.pack("<5I", 3, 20, 26, 26, 44) + flat
    entry = {"filename": "chunk-0-0.bin", "chunk_size": 3, "dim": len(words)}
    catalog = {"chunks": [entry], "config": {"data_format": ["no_header_numpy:5"]}}
    yield {"t/index.json": as_json(catalog), "t/chunk-0-0.bin": chunk}, {}
    yield {"t": arrow_file(pa.table({"input_ids": [words], "labels": [words]}))}, {}
    lists = {"ids": np.split(words, [3, 3, 10]), "labels": np.split(labels, [3, 3, 10])}
    yield {"t": arrow_file(pa.table(lists))}, {"column": "ids", "labels": "labels"}
    yield {"t": arrow_file(pa.table({"b": [flat] * 3}), compression="lz4")}, {"dtype": "uint16"}
    shaped = bytes([1 << 2, len(words)]) + flat
    for column, options in [
        (("ndarray:uint16", None, shaped), {"eos_id": 1}),
        (("bytes", None, flat), {"dtype": "uint16"}),
    ]:
        yield {f"t/{name}": content for name, content in mds_files([column]).items()}, options


def tokens() -> Seeds:
    extras = ["positions", "cu_seqlens", "loss_mask", "attention_mask"]
    splits = cycle([{}, {"split": {"fraction": [0.2, 1.0]}}, {}, {"split": {"range": [1, None]}}])
    shifts = cycle([True, False, True, True, False])
    for stored, needed in token_corpora():
        for layout in ("windows", "packed", "padded"):
            rows = {"seq_len": 4, "layout": layout, "shift": next(shifts), "extras": extras}
            rows["max_truncated_share"] = 0.9
            yield files(as_json({"tokens": rows | needed, **next(splits)}), stored)
        yield files(as_json({"tokens": {"seq_len": 5, **needed}}), stored)
        next(splits)


def file_list() -> Seeds:
    for folder, names in (
        ("/data", ["a.jpg", "d/f.png"]),
        ("", ["data/a.jpg"] * 20),
    ):
        numbers = struct.pack(f"<Q{len(names)}q", len(names), *range(-1, len(names) - 1))
        strings = "".join(f"{name}\0" for name in [folder, *names]).encode()
        yield files(b"FEEDDLS1" + numbers + strings, {"a.jpg": b"1", "d/f.png": b""})


def manifest() -> Seeds:
    listed = {"a.jpg": b"1", "b c.png": b"2", "d/e.jpg": b"", "f.wav": b"3"}
    for text in [
        "path,label\na.jpg,cat\nb c.png,Cat.\n",
        'sep=;\r\nA title\r\n\r\nid;File Name;class\r\n1;"a.jpg";"x;""y"\r\n2; d\\e.jpg ;7\r\n',
        "\ufeff3.0\ta.jpg\r-1\t/data/d/e.jpg\r\x1a",
        "a.jpg 0\nb c.png 1\n",
        "f.wav\n",
        "image,mask_file_name,label,url\na.jpg,b c.png,\"['x', 'y\\'']\",gone.png\na.jpg,,[],a.jpg",
        'scan;score;box;y\na.jpg;0,5;"[1, 2.5]";red fox\nd/e.jpg;1,234;3;red wolf\n',
        "1 a.jpg 2\n",
    ]:
        yield files(text.encode(), listed)
    yield files("\ufeffa.jpg|\U0001f408\n".encode("utf-16-be"), listed)
    yield files("a.jpg,1\n".encode("utf-16"), {**listed, "1.csv": b"image,target\nd/e.jpg,2"})
    rows = (
        b'{"file_name":"a.jpg","labels":["\\u00e9"],"x":{"y":1}}\n{"file_name":"a.jpg","labels":[]}'
    )
    for options, manifests in [
        ({}, {"list.jsonl": rows, "list.txt": b"path\tlabels\tx\na.jpg\t[1 2]\tNaN"}),
        ({}, {"list.jsonl": b'{"path":"f.wav","label":3,"n":null,"t":true,"s":"\\n"}'}),
        ({}, {"list/metadata.jsonl": rows, "list/a.jpg": b"1"}),
        ({"root": "/data/d", "suffix": ".jpg"}, {"list": b"id,label\ne,007"}),
        ({"columns": ["path", "label"], "label_separator": "|"}, {"list": b"a.jpg,x|y\na.jpg,"}),
        ({"path_column": "p", "label_column": "q", "exact_names": True}, {"list": b"q,p\n1,a.jpg"}),
    ]:
        yield files(as_json(options), listed | manifests)


def media() -> Seeds:
    pixels = Image.frombytes("RGBA", (7, 5), bytes(range(140)))
    (exif := Image.Exif())[274] = 6  # turned
    profile = PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n32\n{exif.tobytes().hex()}\n", zip=True)
    for kind, modes, options in [
        ("png", ["1", "P", "LA", "I;16", "RGBA"], {"exif": exif}),
        ("bmp", ["1", "P", "RGB", "RGBA"], {}),
        ("png", ["RGB"], {"pnginfo": profile}),
        ("jpeg", ["L", "RGB"], {"progressive": True, "exif": exif}),
        ("gif", ["L", "P", "RGBA"], {}),
        ("ppm", ["1", "L", "I;16", "F", "RGB"], {}),
        ("tiff", ["1", "P", "LA", "I", "F", "CMYK", "RGBA"], {"exif": exif}),
        ("tiff", ["I;16", "RGB"], {"compression": "tiff_lzw", "strip_size": 40}),
        ("webp", ["RGB"], {"exif": exif}),
        ("webp", ["RGBA"], {"lossless": True}),
    ]:
        for mode in modes:
            source = pixels.convert("L") if mode == "I;16" else pixels
            source.convert(mode).save(file := io.BytesIO(), kind, **options)
            yield b"i" + file.getvalue()
    for mode, size in [(b"1", 2), (b"LA", 8), (b"I;16B", 8), (b"CMYK", 16)]:
        yield b"i" + struct.pack("<3I", 2, 2, len(mode)) + mode + bytes(size)
    yield b"iP3 2 1 # plain\n7 1 2 3 4 5 6\n"
    runs = bytes(8) + bytes([3, 1, 0, 0, 0, 3, 1, 0, 1, 0, 0, 1])
    yield b"iBM" + struct.pack("<6I2H6I", 74, 0, 62, 40, 3, 2, 1, 8, 1, 12, 0, 0, 2, 0) + runs
    for kind, rate in [("wav", 8000), ("wav", 11025), ("flac", 8000), ("ogg", 8000), ("mp3", 8000)]:
        soundfile.write(file := io.BytesIO(), np.ones((40, 2)) / 2, rate, format=kind)
        yield b"a" + file.getvalue()
    noise = np.random.default_rng(0).uniform(-0.02, 0.02, 12000)
    for kind in "flac", "ogg", "mp3":  # long enough for several points of a seek table
        soundfile.write(file := io.BytesIO(), noise, 8000, format=kind)
        yield b"a" + file.getvalue()
    soundfile.write(file := io.BytesIO(), noise, 48000, "OPUS", format="ogg", compression_level=0)
    yield b"a" + file.getvalue()
    for kind in "aiff", "au", "caf", "nist", "rf64", "w64":
        soundfile.write(file := io.BytesIO(), np.ones((40, 2)) / 2, 8000, format=kind)
        yield b"a" + file.getvalue()


def config() -> Seeds:
    """Each setting that the sample file shows, in its section."""
    sample = (Path(__file__).parents[2] / "systemd" / "feedd.conf").read_bytes()
    for section in re.split(rb"^(?=\[)", sample, flags=re.MULTILINE)[1:]:
        settings = re.findall(rb"^[#;]?(\w+ ?=.*)", section, re.MULTILINE)
        yield b"\n".join([section.splitlines()[0], *settings])
    yield b"\xef\xbb\xbf# nothing\r\n"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in fields
    )


def frame(number: int, *fields: tuple[int, int | bytes]) -> bytes:
    body = message((number, message(*fields)))
    return struct.pack("<2sHI", b"FD", 1, len(body)) + body


def protocol() -> Seeds:
    """The numbers are those in feedd.proto, and the datasets those that the target writes."""

    def open_(path: bytes, *more: tuple[int, int | bytes]) -> bytes:
        return frame(2, (1, path), (2, b"/"), (6, 2), (7, 1), *more)

    def fields(*specs: dict[str, Any]) -> tuple[int, bytes]:
        return 4, as_json([{"name": f"f{n}", **spec} for n, spec in enumerate(specs)])

    to_float = {"op": "ToDtype", "dtype": "float16", "scale": True}
    normalize = {"op": "Normalize", "mean": [0.5, 0.4, 0.3], "std": [0.2]}
    flips = [{"op": "RandomHorizontalFlip", "p": 0.9}, {"op": "RandomVerticalFlip", "p": 1}]
    crop = {"op": "RandomCrop", "size": [6, 7], "padding": [1, 2], "pad_if_needed": True}
    for steps in [
        [{"op": "RandomResizedCrop", "size": 8, "scale": [0.1, 1], "ratio": [0.5, 2]}, *flips],
        [{"op": "Resize", "size": 6, "max_size": 9}, {"op": "CenterCrop", "size": [3, 11]}],
        [{**crop, "padding_mode": "reflect"}, {"op": "Resize", "size": [2, 40]}],
        [{**crop, "fill": [1, 2, 3]}, {"op": "ToTensor"}, normalize],
        [{"op": "Resize", "size": [9, 3], "interpolation": "bicubic"}, to_float, normalize],
        [{"op": "Resize", "size": 3, "interpolation": "nearest"}, {**crop, "padding_mode": "edge"}],
    ]:
        yield open_(b"images", (5, as_json(steps)))
        yield open_(b"images", (5, as_json(steps)), (10, 1), (19, 1))
    cut = {"op": "CutMix", "alpha": 0.5, "num_classes": 3}
    for mixer in [
        {"op": "RandomChoice", "transforms": [{"op": "MixUp"}, cut], "p": [1, 2]},
        {"op": "TimmMixup", "cutmix_minmax": [0.2, 0.9], "mode": "elem", "before_erasing": True},
    ]:
        yield open_(b"images", (5, as_json([crop, to_float])), (21, as_json([mixer])))
    view = {"type": "Image", "key": "grid", "transform": [crop]}
    mask = {"type": "Mask", "key": "grid", "follows": "f1", "fill": -1, "dtype": "int16"}
    yield open_(b"{grid,count}.npy", fields(view, view, mask))
    paired = {"paired": True, "allow_unpaired": True, "mask_suffix": ""}
    yield open_(
        b"images", (1, b"images"), (3, as_json(paired)), fields({"type": "Bytes", "key": "mask"})
    )
    gpu = message((1, bytes(16)), (2, b"0000:01:00.0"), (4, 1 << 30))
    yield open_(b"/imag?s", (3, as_json({"allow_empty": True})), (17, gpu), (18, 1)) + frame(5)
    yield frame(22, (1, b"train"), (2, b"job"), (3, b"Photos"), (5, 2), (6, 8), (7, 2), (10, 99))
    yield open_(b"list.csv", (50, 1)) + frame(7, (1, 1))
    yield open_(
        b"list.csv", fields({"type": "Str", "key": "path"}, {"type": "Bytes", "key": "x;image"})
    )
    for spec in [
        {"type": "Array", "key": "wave", "dtype": "bfloat16", "length": 9, "fill": -1.5},
        {"type": "Array", "key": "grid", "dtype": "int16", "length": 2, "fill": 3},
        {"type": "Audio", "key": "wave", "sample_rate": 8000, "length": 4, "random_crop": True},
        {"type": "Image", "key": "grid", "exif_transpose": True, "transform": flips},
        {"type": "Mask", "key": "grid", "dtype": "uint8"},
        {"type": "Float", "key": "count"},
    ]:
        yield open_(b"{wave,[g]rid,count}.npy", fields(spec, {"type": "Int", "key": "count"}))

    rows = {"seq_len": 3, "extras": ["cu_seqlens", "positions", "loss_mask"], "dtype": "uint8"}
    windows = {"tokens": {**rows, "eos_id": 44, "vocab_size": 256}, "split": {"range": [0, 2]}}
    packed = {"tokens": {**rows, "bos_id": 105, "layout": "packed", "pad_id": 1, "mask": 1}}
    packed["tokens"]["labels_dtype"] = "uint8"
    tokens = 1, b"tokens.bin"
    ends = fields({"type": "Offsets", "key": "cu_seqlens"}, {"type": "Array", "key": "targets"})
    yield open_(b"tokens.bin", (3, as_json(windows)), ends)
    parts = [
        {"weight": 0.7, "paths": 2, "options": packed},
        {"weight": 3, "paths": 1, "options": windows},
    ]
    yield open_(b"tokens.bin", tokens, tokens, (3, as_json({"mix": parts})), (8, 1))
    half = {"split": {"fraction": [0.5, 1.0]}}
    yield open_(b"images", (3, as_json(half)))
    parts = [{"weight": 1, "paths": 1, "options": options} for options in (half, {})]
    yield open_(
        b"images", (1, b"list.csv"), (3, as_json({"mix": parts, "separate_classes": True})), (11, 1)
    )
    yield open_(b"images", (3, as_json({"classes": ["b", "c", "a"], **half})))


def renderer() -> Seeds:
    """As its target describes. Each image is 16 by 12."""

    def step(name: str, *numbers: float) -> tuple[int, bytes]:
        return 2, message((1, name.encode()), (2, struct.pack(f"<{len(numbers)}d", *numbers)))

    def output(width: int, height: int, channels: int, dtype: int) -> tuple[int, bytes]:
        values = (8, struct.pack("<3f", 1, 1, 1)), (9, bytes(12))
        size = (3, width), (4, height), (5, channels)
        return 3, message((1, 2), (2, 64), *size, (6, dtype == 1), (7, dtype), *values)

    pixels = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
    images = [(message((2, 16), (3, 12)), pixels.tobytes())]
    if {"avx2", "asimd"} & set(Path("/proc/cpuinfo").read_text().split()):  # for feedd's decoder
        images.append((message((1, len(file.getvalue()))), file.getvalue()))
    colors = [step(name, 1.3) for name in ("brightness", "contrast", "saturation", "sharpness")]
    chains = [
        [step("crop", -2, 1, 12, 9, 2, 0, 0, 0), step("resize", 7, 5, 3, 1), output(7, 5, 3, 3)],
        [step("affine", 9, 8, 1, 0.2, -1, 0.1, 0.9, 2, 1, 5, 6, 7), output(9, 8, 3, 4)],
        [step("flip_left_right"), step("flip_top_bottom"), step("grayscale"), output(16, 12, 1, 1)],
        [*colors, step("hue", 0.1), step("autocontrast"), step("equalize"), output(16, 12, 3, 5)],
        [step("box_blur", 1.5), step("gaussian_blur", 3, 5, 0.8), output(16, 12, 3, 1)],
        [step("look_up", *[*range(256)] * 3), output(16, 12, 3, 1)],
    ]
    buffers = frame(18, (1, 0), (2, 4096)) + frame(18, (1, 2), (2, 4096))
    for image, content in images:
        for chain in chains:
            views = frame(19, (1, image), *chain, (4, 1)) + frame(19, output(16, 12, 3, 1))
            yield buffers + views + b"--buffer\n" + content


def parquet_file(table: pa.Table, **options: Any) -> bytes:
    plain = {"write_statistics": False, "store_schema": False, "compression": "none"}
    pq.write_table(table, file := io.BytesIO(), **plain | options)
    return file.getvalue()


def parquet() -> Seeds:
    flat = pa.table({"i": [1, 2, 7], "f": [0.5, 1.5, 2], "b": [True] * 3, "s": ["a", "ab", "b"]})
    nested = pa.table({"l": [[[1], [2]], [[3]]], "r": [{"a": [None, "x"]}, {"a": []}]})
    fixed = pa.table({"x": pa.array([[1, 2]] * 2, pa.list_(pa.int8(), 2))})
    for codec in ("none", "snappy", "gzip", "brotli", "zstd", "lz4"):
        yield parquet_file(flat, compression=codec, data_page_version="1.0")
    for version in ("1.0", "2.0"):
        yield parquet_file(nested, data_page_version=version, row_group_size=1)
        yield parquet_file(flat, data_page_version=version, use_dictionary=False)
    for text in ("DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"):
        encodings = {"i": "DELTA_BINARY_PACKED", "f": "BYTE_STREAM_SPLIT", "b": "RLE", "s": text}
        yield parquet_file(flat, use_dictionary=False, column_encoding=encodings)
    yield parquet_file(fixed, store_schema=True, write_page_checksum=True)
    for codec, size in [("none", 1100), ("snappy", 70_000), ("zstd", 20_000)]:
        large = pa.table({"image": [{"bytes": bytes(size), "path": "p"}, {"bytes": b"x"}]})
        yield parquet_file(large, compression=codec)
    yield files(parquet_file(fixed), {"1.parquet": parquet_file(fixed)})


def jpeg() -> Seeds:
    random = np.random.default_rng(0)
    exif = Image.Exif()
    exif[0x112] = 6
    shapes = [(9, 5), (17, 40), (150, 12), (8, 560)]
    options: list[dict[str, Any]] = [
        {"quality": 100},
        {"quality": 30, "optimize": True, "exif": exif},
        {"quality": 90, "optimize": True, "restart_marker_blocks": 2},
        {"quality": 60, "restart_marker_rows": 1, "comment": "seed"},
    ]
    for sampling, mode in [(0, "L"), (0, "RGB"), (1, "RGB"), (2, "RGB")]:
        for index, (height, width) in enumerate(shapes):
            stripes = random.integers(0, 240, (1, width, 3)) // (1 + width // 100)
            pixels = stripes + random.integers(0, 16, (height, width, 3)) * (index % 2)
            image = Image.fromarray(pixels.astype(np.uint8)).convert(mode)
            chosen = options[(index + sampling) % len(options)]
            image.save(file := io.BytesIO(), "JPEG", subsampling=sampling, **chosen)
            # With bits to spare at its end, a scan often survives a change to its codes.
            yield file.getvalue()[:-2] + bytes(40) + b"\xff\xd9"


def replies() -> Seeds:
    """As targets/replies.c describes."""
    yield (
        b"l\n<ListBucketResult><IsTruncated>true</IsTruncated>"
        b"<NextContinuationToken>1+=</NextContinuationToken>"
        b"<Contents><Key>d%2Fa+%C3%A9</Key><Size>10</Size><ETag>&#34;e&#34;</ETag>"
        b"<LastModified>2026-01-31T23:59:59.000Z</LastModified></Contents>"
        b"<Contents><Key>d/b_$folder$</Key><Size>0</Size></Contents>"
        b"<CommonPrefixes><Prefix>d/b/</Prefix></CommonPrefixes>"
        b"<EncodingType>url</EncodingType></ListBucketResult>"
    )
    yield b"e\n<Error><Code>C</Code><Message>M &amp;</Message><Region>r-1</Region></Error>"
    file = {"type": "file", "path": "d/a", "size": 1, "oid": "0f", "lfs": {"oid": "1e"}}
    tree = as_json([file, {"type": "directory", "path": "b"}])
    yield b'tLink: <https://h/?a>; rel="prev", <https://h/?cursor=1>; rel="next"\n\n' + tree
    yield b"c\n" + as_json({"sha": "0123456789abcdef"})
    keys = {"AccessKeyId": "a", "SecretAccessKey": "s", "SessionToken": "t", "Region": "r"}
    yield b"k\n" + as_json({**keys, "Expiration": "2026-01-31T23:59:59.5+01:00"})
    yield b"k\n" + as_json({"Token": "t"})
    date = b"Sat, 31 Jan 2026 23:59:59 GMT"
    yield b"hHTTP/1.1 302 \nLocation: ../x y?z\nLast-Modified: %s\nRetry-After: %s\n\n" % (
        date,
        date,
    )
    yield b'hHTTP/1.1 429 \nLocation: https://h:443\nRateLimit: "api";r=0;t=5\nETag: W/"e"\n\n'

    def part(first: int, last: int, etag: bytes, sent: int) -> bytes:
        head = b"HTTP/1.1 206 \nContent-Range: bytes %d-%d/40\nETag: %s\n\n" % (first, last, etag)
        return head + b"x" * sent

    yield b"d" + b"\f".join([part(10, 29, b"a", 5), part(15, 29, b"b", 15), part(8, 39, b"b", 32)])
    yield b"dHTTP/1.1 200 \nContent-Length: 40\n\n" + b"x" * 12 + b"\fHTTP/1.1 200 \n\n" + b"x" * 25
