"""Cheap rows are copied in runs from mapped files, with the bytes and errors of single reads."""

import os
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from daemons import Daemon, wait_for
from loading import added_by_a_pass, contents, load
from pyarrow import feather

import feedd

ROWS = 3000
RANDOM = np.random.default_rng(0)
FEATURES = RANDOM.random((ROWS, 2, 4), "float32")
LABELS = RANDOM.integers(0, 9, ROWS, "int32")
FIELDS = {"x": feedd.Array(), "y": feedd.Int()}


@pytest.fixture(scope="module")
def row_by_row():
    """With --io, the reading threads do every read, and so there are no runs."""
    with Daemon("--io=threads") as daemon:
        yield daemon


def write_arrays(folder, features=FEATURES, labels=LABELS):
    folder.mkdir(exist_ok=True)
    np.save(folder / "x.npy", features)
    np.save(folder / "y.npy", labels)
    return [folder / "x.npy", folder / "y.npy"]


def write_arrow(path, compression=None, labels=LABELS):
    table = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(FEATURES), "y": labels})
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(str(path), table.schema, options=options) as writer:
        writer.write_table(table, max_chunksize=700)
    return path


def write_tokens(folder, dtype="uint16", bad=None):
    """Windows cross from one file into the next."""
    tokens = np.random.default_rng(1).integers(1, 1000, 30_000).astype(dtype)
    if bad is not None:
        tokens[16 * 20 :: 16 * 150] = bad  # the last of one window, and the first of the next
    for number, part in enumerate(np.split(tokens, [9_999, 10_005])):
        part.tofile(folder / f"{number}.bin")
    return folder / "*.bin"


def tokens(folder, dtype="uint16", bad=None, **options):
    return feedd.Tokens(write_tokens(folder, dtype, bad), seq_len=16, dtype=dtype, **options)


def mix(folder):
    first, second = write_arrays(folder / "a"), write_arrow(folder / "b.arrow")
    return feedd.Mix([(feedd.split(first, 3, 1)[0], 2), (second, 1)])


def scalars(folder):
    table = pa.table({"a": FEATURES[:, 0, 0], "b": LABELS, "c": FEATURES[:, 1, 1].astype("f8")})
    feather.write_feather(table, folder / "a.arrow", "uncompressed", chunksize=700)
    return folder / "a.arrow"


def with_nulls(folder):
    return write_arrow(folder / "a.arrow", labels=pa.array(LABELS, mask=np.arange(ROWS) == 800))


SKIP = {"on_error": "skip"}
CASES = {
    "npy": (write_arrays, {"fields": FIELDS}),
    "in order": (write_arrays, {"fields": FIELDS, "shuffle": False}),
    "in blocks": (write_arrays, {"fields": FIELDS, "shuffle_block": 7}),
    "one rank of seven": (write_arrays, {"fields": FIELDS, "rank": 6, "world_size": 7}),
    "sampler": (write_arrays, {"fields": FIELDS, "shuffle": False, "sampler": LABELS * 333}),
    "converted": (
        write_arrays,
        {"fields": {"x": feedd.Array(dtype="float16"), "y": feedd.Float()}},
    ),
    "bools": (
        lambda folder: write_arrays(folder, LABELS.astype("u1").view(bool)),
        {"fields": FIELDS},
    ),
    "split": (lambda folder: feedd.split(write_arrays(folder), 3, 1)[0], {"fields": FIELDS}),
    "matrix": (scalars, {"fields": {"m": feedd.Matrix(columns=["c", "a", "b"])}}),
    "mix": (mix, {"fields": FIELDS}),
    "arrow": (lambda folder: write_arrow(folder / "a.arrow"), {"fields": FIELDS}),
    "nulls": (with_nulls, {"fields": FIELDS, **SKIP}),
    "tokens": (tokens, {}),
    "unshifted tokens": (lambda folder: tokens(folder, shift=False, output_dtype="int32"), {}),
    "split tokens": (lambda folder: feedd.split(tokens(folder), 3, 1, by="position")[0], {}),
    "negative tokens": (lambda folder: tokens(folder, "int32", -5), SKIP),
    "unknown tokens": (lambda folder: tokens(folder, "uint16", 1000, vocab_size=1000), SKIP),
}


def two_passes(loader):
    return [
        [array.tobytes() for array in (batch.ids, batch.valid, *outputs_of(batch))]
        for _ in range(2)
        for batch in loader
    ]


def outputs_of(batch):
    return batch.values() if isinstance(batch, Mapping) else batch


def mapped_files(daemon, folder):
    lines = Path(f"/proc/{daemon.engine.pid}/maps").read_text().splitlines()
    return [line for line in lines if str(folder) in line]


@pytest.mark.threads
@pytest.mark.filterwarnings("ignore:.*[Ss]kip")
@pytest.mark.parametrize("case", CASES)
def test_runs_give_the_bytes_of_single_rows(case, daemon, row_by_row, monkeypatch, tmp_path):
    write, options = CASES[case]
    source, options = write(tmp_path), {"shuffle": True, "seed": 3, **options}
    with load(source, 256, **options) as loader:
        in_runs = two_passes(loader)
        assert mapped_files(daemon, tmp_path)
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(row_by_row.directory))
    with load(source, 256, **options) as loader:
        assert two_passes(loader) == in_runs
        assert not mapped_files(row_by_row, tmp_path)


@pytest.mark.threads
def test_rows_of_unpacked_blocks_are_right(tmp_path):
    with load(
        write_arrow(tmp_path / "a.feather", "lz4"), 256, fields=FIELDS, shuffle=True
    ) as loader:
        for batch in (batch for _ in range(3) for batch in loader):
            assert np.array_equal(batch["x"], FEATURES[batch.ids])
            assert np.array_equal(batch["y"], LABELS[batch.ids])


def system_reads(daemon):
    return daemon.engine.io_counters().read_count


def test_rows_are_counted_but_cost_no_system_call(daemon, tmp_path):
    with load(write_arrays(tmp_path), 1000, fields=FIELDS, sampler=range(ROWS)) as loader:
        contents(loader)
        before = system_reads(daemon)
        counts = added_by_a_pass(loader, "samples", "bytes_read")
        assert system_reads(daemon) - before < ROWS / 20
    assert counts == (ROWS, FEATURES.nbytes + LABELS.nbytes)


@pytest.mark.parametrize(
    ("options", "prefetch"),
    [({}, 32), ({"prefetch": 2}, 2), ({"sampler": range(ROWS)}, 3), ({"batch_size": 1 << 17}, 3)],
)
def test_small_batches_are_made_further_ahead(options, prefetch, daemon, tmp_path):
    options = {"batch_size": 8, "fields": FIELDS, "output": "numpy", **options}
    with feedd.Loader(write_arrays(tmp_path), **options) as loader:
        len(loader)
        (stream,) = (each for each in daemon.streams() if str(tmp_path) in each["source"])
        assert stream["setup"]["prefetch"] == prefetch


def test_a_deep_queue_outlives_its_engine(start_daemon, tmp_path):
    daemon = start_daemon()
    daemon.expects_faults = True
    with load(write_arrays(tmp_path), 8, fields=FIELDS) as loader:
        batches = iter(loader)
        first = next(batches)
        daemon.engine.kill()
        rows = np.concatenate([batch["x"] for batch in (first, *batches)])
        assert np.array_equal(rows, FEATURES) and loader.stats()["recoveries"] == 1


def test_shards_keep_no_descriptors_and_their_mappings_are_counted(daemon, tmp_path):
    paths = [shutil.copy(write_arrow(tmp_path / "a"), tmp_path / f"{n}.arrow") for n in range(40)]
    with load(paths, 4096, fields=FIELDS, shuffle=True) as loader:
        contents(loader)
        assert len(mapped_files(daemon, tmp_path)) == 40
        assert sum(str(tmp_path) in file.path for file in daemon.engine.open_files()) < 20
        (stream,) = (each for each in daemon.streams() if str(tmp_path) in each["source"])
        assert stream["mapped_bytes"] == sum(path.stat().st_size for path in paths)
    wait_for(lambda: not mapped_files(daemon, tmp_path), "the files to be unmapped")


def rewrite(path):
    with path.open("r+b") as file:
        file.seek(128)
        file.write(bytes(FEATURES.nbytes))


def replace(path):
    np.save(path.with_name("new.npy"), FEATURES + 1)
    path.with_name("new.npy").rename(path)


CHANGES = {
    "emptied": (lambda path: os.truncate(path, 0), "has changed from"),
    "cut within a page": (lambda path: os.truncate(path, path.stat().st_size - 4), "has changed"),
    "rewritten": (rewrite, "has been written to"),
    "replaced": (replace, "has been written to"),
    "deleted": (Path.unlink, "cannot open"),
}


@pytest.mark.threads
@pytest.mark.parametrize("change", CHANGES)
def test_a_mapped_file_that_changes_gives_an_error(change, daemon, tmp_path):
    paths, (alter, message) = write_arrays(tmp_path), CHANGES[change]
    with load(paths, 256, fields=FIELDS, shuffle=True, prefetch=3, **SKIP) as loader:
        contents(loader)
        engine = daemon.engine.pid
        assert len(mapped_files(daemon, tmp_path)) == 2
        alter(paths[0])

        def check_a_pass():
            for batch in loader:
                assert np.array_equal(batch["x"], FEATURES[batch.ids])

        with pytest.raises(feedd.Error, match=f"x.npy.*{message}"):
            check_a_pass()
    assert daemon.engine.pid == engine


@pytest.mark.parametrize("home", [None, "/dev/shm"])
@pytest.mark.parametrize("row", [ROWS // 2, ROWS - 1])
def test_a_damaged_copy_is_unpacked_again(home, row, start_daemon, tmp_path):
    path = write_arrow(tmp_path / "a.feather", "lz4")

    def check_rows():
        rows = [0] * 9000 + [row]  # by then, every row is in a run
        with load(path, 1000, fields={"x": feedd.Array()}, sampler=rows) as loader:
            for batch in loader:
                assert np.array_equal(batch["x"], FEATURES[batch.ids])
            assert mapped_files(daemon, cache)

    with tempfile.TemporaryDirectory(dir=home or tmp_path) as cache:
        daemon = start_daemon("--cache-dir", cache)
        check_rows()
        wait_for(lambda: not daemon.streams(), "the stream to close")
        (copy,) = Path(cache).glob("shards/" + "[0-9a-f]" * 16)
        copy.write_bytes(copy.read_bytes().replace(FEATURES[row].tobytes(), bytes(32)))
        check_rows()


def test_a_value_that_does_not_fit_is_an_error_at_its_row(tmp_path):
    labels = LABELS.astype("uint64")
    labels[2500] = 2**63
    loader = load(write_arrays(tmp_path, labels=labels), 256, fields=FIELDS)
    with loader, pytest.raises(feedd.Error, match=r"row 2500.*does not fit int64"):
        contents(loader)


def drop_from_page_cache(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def major_faults(daemon):
    return int(Path(f"/proc/{daemon.engine.pid}/stat").read_text().rpartition(")")[2].split()[9])


@pytest.mark.threads
def test_a_cold_file_is_read_and_not_faulted_in(daemon, tmp_path):
    features = RANDOM.random((ROWS, 1024), "float32")
    paths = write_arrays(tmp_path, features)
    with load(paths, 256, fields=FIELDS, sampler=RANDOM.permutation(ROWS)) as loader:
        drop_from_page_cache(paths[0])
        before = major_faults(daemon)
        for batch in loader:
            assert np.array_equal(batch["x"], features[batch.ids])
        assert major_faults(daemon) - before < 30
