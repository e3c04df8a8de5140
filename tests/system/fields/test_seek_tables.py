"""Seek tables make later epochs read less, and never change a pixel."""

import fcntl
import gzip
import io
import os
import platform
import random
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from daemons import Daemon, with_own_mounts
from loading import load, pixels_of, rows
from mosaic import import_streaming
from PIL import Image, ImageOps
from shards import write_tar

import feedd
from feedd import transforms

COUNT = 12
SIDE = 320
SMALL_CROP = [transforms.RandomResizedCrop(24, scale=(0.02, 0.06))]


def photo(number, side=SIDE, **options):
    generator = np.random.default_rng(number)
    coarse = Image.fromarray(generator.integers(0, 200, (9, 9, 3), np.uint8))
    pixels = np.asarray(coarse.resize((side, side))) + generator.integers(0, 50, (side, side, 3))
    image = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
    options = {"quality": 95, "subsampling": number % 3, "optimize": number % 2, **options}
    image.save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def photos():
    return [photo(number, restart_marker_blocks=7 * (number % 4 == 3)) for number in range(COUNT)]


def write_folder(root, contents):
    root.mkdir(exist_ok=True)
    for number, content in enumerate(contents):
        (root / f"{number:03}.jpg").write_bytes(content)
    return root


@pytest.fixture
def pictures(tmp_path, photos):
    return write_folder(tmp_path / "pictures", photos)


@pytest.fixture(scope="module")
def library_only(cache_dir):
    """At this level libjpeg-turbo decodes everything, and there are no tables."""
    with Daemon("--simd", "scalar") as daemon:
        yield daemon


@pytest.fixture
def expected(library_only):
    def run(source, epoch, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("FEEDD_RUNTIME_DIR", str(library_only.directory))
            return one_pass(source, epoch, **options)[0]

    return run


@pytest.fixture
def cache(tmp_path, start_daemon):
    if not {"avx2", "asimd"} & set(Path("/proc/cpuinfo").read_text().split()):
        pytest.skip("on this CPU libjpeg-turbo decodes every JPEG")
    start_daemon("--cache-dir", tmp_path / "cache")
    return tmp_path / "cache"


def one_pass(source, epoch, transform=SMALL_CROP, **options):
    """The rows, and the bytes read for each. With a sampler, no later epoch is begun."""
    with load(source, 4, transform=transform, sampler=range(COUNT), **options) as loader:
        loader.set_epoch(epoch)
        found = rows(loader)
        stats = loader.stats()
    return found, stats["bytes_read"] / stats["samples_prepared"]


def tables(cache):
    return list(cache.glob("**/seek/*"))


def as_tar(root, photos):
    return write_tar(root / "a.tar", [(f"{n}.jpg", content) for n, content in enumerate(photos)])


def as_compressed_tar(root, photos):
    (root / "a.tar.gz").write_bytes(gzip.compress(as_tar(root, photos).read_bytes(), 1))
    return root / "a.tar.gz"


def as_manifest(root, photos):
    names = sorted(path.name for path in write_folder(root, photos).iterdir())
    (root / "list.csv").write_text("\n".join(["path", *names]))
    return root / "list.csv"


def as_arrow(root, photos, compression=None):
    table = pa.table({"image": photos})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(root / "a.arrow", table.schema, options=options) as writer:
        writer.write_table(table)
    return root / "a.arrow"


def as_mds(root, photos):
    with import_streaming().MDSWriter(out=str(root), columns={"image": "bytes"}) as writer:
        for content in photos:
            writer.write({"image": content})
    return root


@pytest.mark.threads
@pytest.mark.parametrize(
    "write", [write_folder, as_tar, as_compressed_tar, as_manifest, as_arrow, as_mds]
)
def test_later_jobs_read_only_the_rows_of_their_crops(
    tmp_path, photos, cache, start_daemon, expected, write
):
    (tmp_path / "data").mkdir()
    source = write(tmp_path / "data", photos)
    options = {"fields": {"image": feedd.Image(key="image;jpg")}}
    size = sum(map(len, photos))
    first, first_read = one_pass(source, 0, **options)
    assert first == expected(source, 0, **options)
    assert first_read > 0.6 * size / COUNT
    (stored,) = tables(cache)
    assert 0.01 * size < stored.stat().st_size <= 0.04 * size

    start_daemon("--cache-dir", cache)
    # A new loader reads an unpacked copy in whole blocks, to verify their checksums.
    widening = 16 << 10 if write is as_compressed_tar else 0
    for epoch in (1, 2):
        later, later_read = one_pass(source, epoch, **options)
        assert later == expected(source, epoch, **options) != first
        assert later_read < 0.4 * size / COUNT + widening
    assert stored.stat().st_size <= 0.04 * size


def test_a_value_that_is_decompressed_gets_a_table_by_its_content(
    tmp_path, photos, cache, expected
):
    source = write_tar(
        tmp_path / "a.tar", [(f"{n}.jpg.gz", gzip.compress(p, 1)) for n, p in enumerate(photos)]
    )
    options = {"fields": {"image": feedd.Image(key="jpg.gz;jpg")}}
    one_pass(source, 0, **options)
    (stored,) = tables(cache)
    content = stored.read_bytes()
    assert one_pass(source, 1, **options)[0] == expected(source, 1, **options)
    assert stored.read_bytes() == content


def test_fields_that_share_a_file_each_get_their_part(pictures, photos, cache):
    small = feedd.Image(key="image", transform=[transforms.CenterCrop(9)])
    fields = {"whole": feedd.Image(key="image"), "small": small, "file": feedd.Bytes(key="image")}
    for _ in range(2):
        with load(pictures, COUNT, fields=fields) as loader:
            ((wholes, smalls, files),) = loader
        assert [bytes(file) for file in files] == photos
        for path, whole, part in zip(sorted(pictures.iterdir()), wholes, smalls, strict=True):
            assert np.array_equal(whole, pixels_of(path))
            assert np.array_equal(part, whole[:, 156:165, 156:165])


def test_turned_images_read_the_right_rows(tmp_path, cache, expected):
    contents = []
    for number in range(COUNT):
        exif = Image.Exif()
        exif[0x112] = 1 + number % 8
        contents.append(photo(number, exif=exif))
    source = write_folder(tmp_path / "turned", contents)
    one_pass(source, 0)  # the tables are made by a loader that turns nothing
    options = {"fields": {"image": feedd.Image(exif_transpose=True)}}
    found, read = one_pass(source, 1, **options)
    assert found == expected(source, 1, **options)
    assert read < 0.4 * sum(map(len, contents)) / COUNT
    for (_, pixels), content in zip(one_pass(source, 1, None, **options)[0], contents, strict=True):
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
        assert pixels == np.asarray(upright).transpose(2, 0, 1).tobytes()


def test_files_rewritten_with_the_same_size_and_time_get_new_tables(
    tmp_path, photos, cache, expected
):
    size = max(map(len, photos))
    padded = [content.ljust(size, b"\0") for content in photos]
    source = write_folder(tmp_path / "pictures", padded)
    one_pass(source, 0)
    for path, content in zip(sorted(source.iterdir()), reversed(padded), strict=True):
        before = path.stat()
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert one_pass(source, 1)[0] == expected(source, 1)
    found, read = one_pass(source, 2)
    assert found == expected(source, 2)
    assert read < 0.4 * size


def test_a_change_that_leaves_no_trace_in_the_file_system_is_found(tmp_path, cache, expected):
    """Writes through a mapping move a file's times only when a page first becomes dirty."""
    contents = [photo(number) for number in range(COUNT)]
    size = max(map(len, contents))
    source = write_folder(tmp_path / "pictures", [bytes(size)] * COUNT)
    mappings = [np.memmap(path, mode="r+") for path in sorted(source.iterdir())]
    for epoch, order in enumerate([contents, contents[::-1]]):
        for mapping, content in zip(mappings, order, strict=True):
            mapping[:] = np.frombuffer(content.ljust(size, b"\0"), np.uint8)
        assert one_pass(source, epoch)[0] == expected(source, epoch)


def test_a_dataset_copied_into_place_again_does_not_grow_the_cache(tmp_path, pictures, cache):
    smaller = write_folder(tmp_path / "smaller", [photo(n, side=200) for n in range(COUNT)])
    sizes = set()
    for version in (pictures, pictures, smaller, pictures):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        one_pass(shutil.copytree(version, tmp_path / "copy"), 0)
        sizes.add(sum(path.stat().st_size for path in tables(cache)))
    assert len(sizes) == 1 and sizes != {0}


@pytest.mark.parametrize("harm", ["flipped bits", "cut short", "zeros", "entries swapped"])
def test_damaged_tables_change_nothing_and_are_made_again(pictures, photos, cache, expected, harm):
    one_pass(pictures, 0)
    (stored,) = tables(cache)
    content = bytearray(stored.read_bytes())
    if harm == "flipped bits":
        for at in [3, 9, 20, *random.Random(0).sample(range(len(content)), 60)]:
            content[at] ^= 1 << at % 8
    elif harm == "cut short":
        del content[len(content) // 2 :]
    elif harm == "zeros":
        content[50:] = bytes(len(content) - 50)
    else:
        content[: 8 * COUNT] = content[8 : 8 * COUNT] + content[:8]
    stored.write_bytes(content)
    assert one_pass(pictures, 1)[0] == expected(pictures, 1)
    found, read = one_pass(pictures, 2)
    assert found == expected(pictures, 2)
    assert read < 0.4 * sum(map(len, photos)) / COUNT


def test_tables_that_are_deleted_under_a_loader_come_back(tmp_path, photos, cache):
    source = write_folder(tmp_path / "pictures", photos * 3)
    order = list(range(COUNT, 2 * COUNT))
    with load(source, COUNT, transform=SMALL_CROP, sampler=order) as loader:
        list(loader)
        shutil.rmtree(tables(cache)[0].parent)
        order[:] = range(COUNT)
        list(loader)
    assert one_pass(source, 1)[1] < 0.4 * sum(map(len, photos)) / COUNT


@pytest.mark.arm
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the reference is Pillow on x86")
def test_coefficients_that_overflow_give_the_pixels_of_x86(tmp_path, cache):
    """libjpeg-turbo's own code for Arm gives other pixels."""
    files = []
    for number in range(COUNT):
        file = bytearray(photo(number, 48))
        quantisers = file.index(b"\xff\xdb") + 5
        file[quantisers : quantisers + 64] = random.Random(number).randbytes(64)
        files.append(file)
    with load(write_folder(tmp_path / "pictures", files), COUNT) as loader:
        (batch,) = loader
        pillows = [Image.open(io.BytesIO(file)) for file in files]
        assert np.array_equal(np.moveaxis(batch[0], 1, -1), pillows)


def test_tables_can_be_switched_off(pictures, cache, start_daemon, expected):
    start_daemon("--cache-dir", cache, config="[daemon]\nseek_tables = no\n")
    assert one_pass(pictures, 0)[0] == expected(pictures, 0)
    assert tables(cache) == []


def test_tables_that_must_come_from_the_disk_serve_too(pictures, photos, cache, expected):
    one_pass(pictures, 0)
    with tables(cache)[0].open() as stored:
        os.fsync(stored)
        os.posix_fadvise(stored.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    found, read = one_pass(pictures, 1)
    assert found == expected(pictures, 1)
    assert read < 0.4 * sum(map(len, photos)) / COUNT


@pytest.mark.parametrize("kind", ["damaged below the crop", "no end marker", "too small to pay"])
def test_other_files_get_no_table(tmp_path, photos, cache, expected, kind):
    content = {
        "damaged below the crop": photos[0][:-300] + b"\xff\x00" * 8 + photos[0][-284:],
        "no end marker": photos[0][:-2],
        "too small to pay": photo(0, side=24),
    }[kind]
    source = write_folder(tmp_path / "pictures", [content] * COUNT)
    centre = [transforms.CenterCrop(16)]
    assert one_pass(source, 0, centre)[0] == expected(source, 0, transform=centre)
    assert tables(cache) == []


def test_small_files_keep_to_their_share(tmp_path, cache, expected):
    contents = [photo(number, side=128, quality=85) for number in range(COUNT)]
    source = write_folder(tmp_path / "pictures", contents)
    one_pass(source, 0)
    assert tables(cache)[0].stat().st_size <= 0.04 * sum(map(len, contents))
    assert one_pass(source, 1)[0] == expected(source, 1)


def test_tables_keep_within_the_cache_size(tmp_path, photos, cache, start_daemon, expected):
    daemon = start_daemon("--cache-dir", cache, "--cache-size", "300K")
    sources = [write_folder(tmp_path / f"set{n}", photos * 5) for n in range(4)]
    for source in sources:
        with load(source, transform=SMALL_CROP) as loader:
            list(loader)
        assert 0 < sum(path.stat().st_size for path in tables(cache)) <= 300 << 10
    assert one_pass(sources[-1], 1)[1] < 0.4 * sum(map(len, photos)) / COUNT
    assert "seek tables" not in daemon.log


def test_a_locked_quota_holds_up_no_worker(pictures, cache, expected):
    (cache / "locks").mkdir(parents=True)
    with open(cache / "locks/total", "w") as total:
        fcntl.flock(total, fcntl.LOCK_EX)
        assert one_pass(pictures, 0, timeout=10)[0] == expected(pictures, 0)


def test_tables_make_way_for_a_shard(tmp_path, photos, cache, start_daemon, expected):
    shard = as_compressed_tar(tmp_path, photos)
    budget = (tmp_path / "a.tar").stat().st_size + 20_000
    start_daemon("--cache-dir", cache, "--cache-size", budget)
    source = write_folder(tmp_path / "pictures", photos * 2)
    with load(source, COUNT, transform=SMALL_CROP, sampler=range(COUNT)) as running:
        list(running)
        (held,) = tables(cache)
        assert one_pass(shard, 0)[0] == expected(shard, 0)
        assert not held.exists()
        assert rows(running) == expected(source, 1)


def test_a_full_cache_disk_is_logged_once_and_costs_only_time(
    tmp_path, pictures, cache, start_daemon, expected
):
    (disk := tmp_path / "disk").mkdir()
    prefix = with_own_mounts(f"mount -t tmpfs -o size=16k none {disk}")
    daemon = start_daemon("--cache-dir", disk, prefix=prefix)
    for epoch in range(2):
        with load(pictures, 4, transform=SMALL_CROP) as loader:
            loader.set_epoch(epoch)
            assert rows(loader) == expected(pictures, epoch)
        assert daemon.log.count("seek tables are not kept") == epoch + 1


def copies(cache):
    return list(cache.glob("**/jpeg/*"))


@pytest.fixture(scope="module")
def progressive():
    """In every sampling and orientation, of sizes that end inside an MCU. The last is grey."""
    contents = []
    for number in range(COUNT):
        exif = Image.Exif()
        exif[0x112] = 1 + number % 8
        contents.append(photo(number, 200 + number, progressive=True, exif=exif))
    grey = Image.open(io.BytesIO(contents.pop())).convert("L")
    grey.save(file := io.BytesIO(), "JPEG", quality=100, progressive=True)
    return [*contents, file.getvalue()]


@pytest.mark.threads
@pytest.mark.parametrize("write", [write_folder, as_tar])
def test_progressive_files_are_read_from_baseline_copies(
    tmp_path, progressive, cache, expected, write
):
    (tmp_path / "data").mkdir()
    source = write(tmp_path / "data", progressive)
    for epoch, transform in enumerate([SMALL_CROP, SMALL_CROP, [transforms.Resize((99, 99))]]):
        options = {"fields": {"image": feedd.Image(key="image;jpg", exif_transpose=epoch > 0)}}
        found, read = one_pass(source, epoch, transform, **options)
        assert found == expected(source, epoch, transform=transform, **options)
        assert epoch == 0 or read < 2000
    assert one_pass(source, 3, cache="encoded", **options)[0] == expected(source, 3, **options)
    (stored,) = copies(cache)
    assert stored.stat().st_size < 1.3 * sum(map(len, progressive))


def test_files_that_lack_scans_are_still_smoothed(tmp_path, progressive, cache, expected):
    contents = [b"\xff\xda".join(p.split(b"\xff\xda")[:4]) + b"\xff\xd9" for p in progressive]
    source = write_folder(tmp_path / "pictures", contents)
    for epoch in range(2):
        assert one_pass(source, epoch)[0] == expected(source, epoch)
    assert copies(cache) == []


@pytest.mark.parametrize("harm", ["flipped bits", "cut short", "other originals"])
def test_copies_that_do_not_fit_are_made_again(tmp_path, progressive, cache, expected, harm):
    size = max(map(len, progressive))
    padded = [p[:2] + b"\xff" * (size - len(p)) + p[2:] for p in progressive]
    source = write_folder(tmp_path / "pictures", [bytes(size)] * COUNT)
    mappings = [np.memmap(path, mode="r+") for path in sorted(source.iterdir())]
    for mapping, content in zip(mappings, padded, strict=True):
        mapping[:] = np.frombuffer(content, np.uint8)
    one_pass(source, 0)
    (stored,) = copies(cache)
    content = np.fromfile(stored, np.uint8)
    if harm == "flipped bits":
        content[8 * COUNT + 100 :: 300] ^= 1
        content.tofile(stored)
    elif harm == "cut short":
        content[: len(content) // 2].tofile(stored)
    else:
        mappings[0][:] = mappings[1]  # which leaves no trace in the file system
    assert one_pass(source, 1)[0] == expected(source, 1)
    assert one_pass(source, 1)[1] < 2000


def test_copies_leave_a_quarter_of_the_cache(tmp_path, progressive, cache, start_daemon, expected):
    quota = sum(map(len, progressive))
    start_daemon("--cache-dir", cache, "--cache-size", quota)
    source = write_folder(tmp_path / "pictures", progressive)
    for epoch in range(2):
        assert one_pass(source, epoch)[0] == expected(source, epoch)
        assert 0 < copies(cache)[0].stat().st_size <= 0.75 * quota


@pytest.mark.parametrize("kind", ["shards", "jpeg"])
def test_copies_evict_only_other_copies(tmp_path, progressive, cache, start_daemon, kind):
    (cache / kind).mkdir(parents=True)
    (unused := cache / kind / ("1" * 16)).write_bytes(bytes(1800 << 10))
    start_daemon("--cache-dir", cache, "--cache-size", "2M")
    one_pass(write_folder(tmp_path / "pictures", progressive), 0)
    assert unused.exists() == (kind == "shards")
    assert any(path.stat().st_size for path in copies(cache)) == (kind == "jpeg")
