"""pin_memory, on the CUDA simulator."""

import pyarrow as pa
import pytest
from token_files import arrow_table

pytest_plugins = ["simulator"]

LATE_READS = """
reader, uploads = gpu(READER), []
loader = pinned_loader()
with reader.on_new_stream():
    for epoch in range(2):
        for images, labels in loader:
            assert is_pinned(images.ctypes.data)
            reader.compute(20)
            uploads.append(reader.upload(images))
assert loader.stats()["handoff"] == "pinned"
waits = calls().count("cuCtxSynchronize")
host = host_loader()
same(uploads, [batch[0] for batch in (*host, *host)])

address = images.ctypes.data
reader.compute(50)
reader.upload(images)
del images
loader.close()
assert not is_pinned(address)
print(waits)
"""


@pytest.mark.parametrize("reader", [0, 1])
def test_a_late_read_on_any_stream_or_gpu_is_safe_and_nothing_waits(machine, reader):
    assert machine.run(LATE_READS, READER=reader) == "0"
    assert machine.gpus_used_by(machine.daemon.engine.pid) == []


def test_ragged_images_are_pinned_until_the_gpu_has_read_them(machine):
    script = """
    options = {"ragged": True, "transform": transforms.RandomRotation(40, expand=True)}
    uploads = []
    for images, labels in pinned_loader(**options):
        gpu().compute(20)
        uploads += map(gpu().upload, images)
    assert len({upload.shape for upload in uploads}) > 1
    same(uploads, [image for batch in host_loader(**options) for image in batch[0]])
    """
    machine.run(script)


def test_batches_that_are_padded_to_their_longest_row_reach_the_gpu(machine, tmp_path):
    table = pa.table({"x": [list(range(2 * n)) for n in range(40)], "n": range(40)})
    script = """
    fields = {"x": feedd.Array(length=128, fill=-1, pad_to_multiple_of=4)}
    fields["m"] = feedd.Matrix(columns=["n", "n"])
    options = {"source": TABLE, "fields": fields, "shuffle": False}
    wanted = list(host_loader(**options))
    assert [batch["x"].shape[1] for batch in wanted] == [16, 32, 48, 64, 80]
    same([gpu().upload(batch["x"]) for batch in pinned_loader(**options)], [b["x"] for b in wanted])
    for handoff in "ipc", "upload":
        loader = gpu_loader(handoff=handoff, **options)
        same([loader.peek()], wanted[:1])
        same(loader, wanted)
    """
    machine.run(script, TABLE=str(arrow_table(tmp_path / "a.arrow", table)))


def test_an_old_driver_waits_instead(machine):
    assert int(machine.run(LATE_READS, {"driver_version": 12040}, READER=0)) > 0


def test_without_the_fence_late_reads_go_wrong(machine):
    with pytest.raises(AssertionError, match="AssertionError: wrong bytes"):
        machine.run(LATE_READS, {"skip": "cuCtxRecordEvent"}, READER=0)


def test_no_context_is_made_on_a_gpu_that_the_trainer_leaves_alone(machine):
    script = """
    Gpu.current = 1
    assert sum(len(batch.ids) for batch in pinned_loader()) == 50
    print(os.getpid())
    """
    assert machine.gpus_used_by(int(machine.run(script))) == [1]


def test_a_batch_that_outlives_its_loader_is_unpinned_by_the_next_one(machine):
    script = """
    with pinned_loader() as loader:
        images = next(iter(loader))[0]
    other = pinned_loader()
    len(other)
    address = images.ctypes.data
    gpu().compute(100)
    upload = gpu().upload(images)
    del images
    next(iter(other))
    assert not is_pinned(address)
    same([upload], [next(iter(host_loader()))[0]])
    """
    machine.run(script)


def test_batches_past_the_slots_are_copies_and_all_stay_right(machine):
    script = """
    loader = pinned_loader(batch_size=4)
    same(list(loader), host_loader(batch_size=4))
    assert loader.stats()["copied_batches"] > 0
    """
    machine.run(script)
