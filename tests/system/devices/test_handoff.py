"""Batches in device memory, from Python, on the CUDA simulator."""

import shutil

import pytest
from loading import write_images
from members import npy, write_tar

pytest_plugins = ["simulator"]


@pytest.mark.threads
def test_batches_equal_the_hosts_while_the_gpu_runs_far_behind(machine, handoff):
    script = """
    fields = {"image": feedd.Image(), "path": feedd.Str(), "label": feedd.Int()}
    for options in ({}, {"pad_last": True, "prefetch": 1}):
        loader, batches = gpu_loader(handoff=HANDOFF, fields=fields, **options), []
        for epoch in range(2):
            for batch in loader:
                gpu().compute(20)
                batches.append(batch)
        host = host_loader(fields=fields, **options)
        same(batches, [*host, *host])
        assert batches[6][0].shape[0] == (8 if options else 2)
        stats = loader.stats()
        assert (stats["handoff"], stats["held_batches"], stats["copied_batches"]) == (HANDOFF, 0, 0)
    """
    machine.run(script, HANDOFF=handoff)


def test_arrays_go_to_the_gpu_and_bytes_stay_on_the_host(machine, handoff, tmp_path):
    arrays = [npy(range(index % 7 + 1)) for index in range(40)]
    blobs = [bytes([index]) * (5_000_000 if index == 2 else index) for index in range(40)]
    path = write_tar(tmp_path / "a.tar", npy=arrays, bin=blobs)
    script = """
    fields = {"bin": feedd.Bytes(), "npy": feedd.Array(dtype="int16", length=4, fill=-1)}
    options = {"fields": fields, "batch_size": 8}
    loader = feedd.Loader(PATH, device="cuda", handoff=HANDOFF, **options)
    host = list(feedd.Loader(PATH, output="numpy", **options))
    same([loader.peek(), *loader], [host[0], *host])
    assert loader.stats()["device_bytes"] < 5_000_000
    """
    machine.run(script, HANDOFF=handoff, PATH=str(path))


def test_ragged_images_go_to_the_gpu_even_if_spilled(machine, handoff, tmp_path):
    for index, size in enumerate([(90, 70), *((5 + n, 20 - n) for n in range(9))]):
        write_images(tmp_path, [f"{index}/{n}.png" for n in range(index + 1)], size)
    script = """
    fields = {"path": feedd.Str(), "image": feedd.Image(ragged=True)}
    steps = [transforms.RandomRotation(40, expand=True, fill=99), transforms.ToTensor()]
    options = {"source": PATH, "fields": fields, "transform": steps, "shuffle": False}
    for sampler, is_spilled in (range(54, 0, -1), False), ([0, 0, 9, 0, 0, 0] * 2, True):
        options |= {"sampler": sampler, "channels_last": is_spilled}
        loader = gpu_loader(handoff=HANDOFF, **options)
        batches = [loader.peek()]
        for batch in loader:
            gpu().compute(10)
            batches.append(batch)
        assert {type(row) for batch in batches for row in batch["image"]} == {DeviceTensor}
        assert any(call.startswith("cuMemcpyHtoD ") for call in calls()) == is_spilled
        host = list(host_loader(**options))
        same(batches, [host[0], *host])
    """
    machine.run(script, HANDOFF=handoff, PATH=str(tmp_path))


def test_every_dtype_and_layout(machine, handoff):
    script = """
    for dtype in ("uint8", "float32", "float16", "bfloat16"):
        for channels_last in (False, True):
            transform = [transforms.RandomResizedCrop((9, 7)), transforms.ToDtype(dtype, True)]
            options = {"transform": transform, "channels_last": channels_last, "batch_size": 21}
            batches = list(gpu_loader(handoff=HANDOFF, **options))
            same(batches, host_loader(**options))
            assert batches[0][0].dtype == dtype
    """
    machine.run(script, HANDOFF=handoff)


@pytest.mark.threads
def test_seeks_peeks_early_exits_and_resuming(machine, handoff):
    script = """
    def wander(make, **options):
        loader, seen = make(**options), []
        for epoch in (4, 0, 9, 9, 2):
            loader.set_epoch(epoch)
            seen.append(loader.peek())
            for step, batch in enumerate(loader):
                gpu().compute(5)
                seen.append(batch)
                if step == epoch % 3:
                    break
        state = loader.state_dict()
        seen += loader
        loader.load_state_dict(state)
        resumed = make(**options)
        resumed.load_state_dict(state)
        return [*seen, *loader, *resumed]

    same(wander(gpu_loader, handoff=HANDOFF), wander(host_loader))
    """
    machine.run(script, HANDOFF=handoff)


def test_a_sampler_and_a_stream_for_each_step(machine, handoff):
    script = """
    options = {"sampler": [7 * n % 50 for n in range(90)], "shuffle": False}
    steps, batches = iter(gpu_loader(handoff=HANDOFF, **options)), []
    for step in range(12):
        with gpu().on_new_stream():
            gpu().compute(60 if step % 3 == 0 else 1)
            batches.append(next(steps))
    same(batches, host_loader(**options))
    """
    machine.run(script, HANDOFF=handoff)


def test_damaged_images(machine, handoff, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "class1" / "11.ppm").write_bytes(b"P6 48 40 255\n")
    script = """
    options = {"on_error": "skip", "shuffle": False}
    batches = list(gpu_loader(handoff=HANDOFF, **options))
    same(batches, host_loader(**options))
    assert batches[1].valid.tobytes() == bytes([1, 1, 1, 0, 1, 1, 1, 1])

    steps = iter(gpu_loader(handoff=HANDOFF, shuffle=False))
    next(steps)
    with failure(feedd.DataError, "11.ppm"):
        next(steps)
    same(steps, batches[2:])
    """
    machine.run(script, HANDOFF=handoff, FOLDER=str(tmp_path))


def test_a_cpu_that_runs_ahead_of_its_gpu_is_not_stalled(machine, handoff):
    script = """
    for gpu_milliseconds in (0, 40):
        loader = gpu_loader(handoff=HANDOFF, batch_size=2, prefetch=1)
        for batch in loader:
            if gpu_milliseconds:
                gpu().compute(gpu_milliseconds)
        stats = loader.stats()
        print(stats["wait_seconds"], stats["stall_ratio"])
    """
    _, fed_slowly, waited, running_ahead = map(float, machine.run(script, HANDOFF=handoff).split())
    assert waited > 0.5 and running_ahead < 0.15 < fed_slowly


def test_one_upload_for_each_batch_and_no_waiting_in_the_trainer(machine, handoff):
    script = """
    loader = gpu_loader(handoff=HANDOFF, sampler=list(range(50)) * 4, shuffle=False)
    steps = iter(loader)
    for _ in range(10):
        next(steps)
    warm = len(calls())
    for batch in steps:
        gpu().compute(5)
    print(os.getpid(), *{call.split()[0] for call in calls()[warm:]})
    """
    pid, *steady = machine.run(script, HANDOFF=handoff).split()
    harmless = {"cuCtxPushCurrent", "cuCtxPopCurrent", "cuThreadExchangeStreamCaptureMode"}
    harmless |= {
        "cuStreamIsCapturing",
        "cuEventRecord",
        "cuEventQuery",
        "cuStreamQuery",
        "cuMemcpyDtoDAsync",
    }
    # An event is made at a slot's first use, and the kernel is the script's own.
    harmless |= {"cuEventCreate", "cuLaunchKernel"}
    assert set(steady) - harmless == ({"cuMemcpyHtoDAsync"} if handoff == "upload" else set())

    ours = [call for call in machine.lines(f"calls.{pid}") if "HtoD" in call]
    engines = [c for c in machine.lines(f"calls.{machine.daemon.engine.pid}") if "Memcpy" in c]
    copies, others = (ours, engines) if handoff == "upload" else (engines[1:], ours)
    assert len(copies) == 25 and len(set(copies)) == 1 and not others
    assert 0 < int(copies[0].split()[1]) - 8 * 3 * 40 * 48 <= 3 * 256


def test_upload_copies_ahead(machine):
    script = """
    loader = gpu_loader(handoff="upload")
    until(lambda: loader.stats()["ready_batches"] == 3)
    steps = iter(loader)
    next(steps)
    assert sum("HtoD" in call for call in calls()) >= 3
    """
    machine.run(script)


def test_the_gpu_is_found_by_uuid_whatever_each_side_calls_it(machine, handoff):
    machine.start_daemon(devices=3, CUDA_VISIBLE_DEVICES="1,2,0")
    script = """
    loaders = [gpu_loader(device=f"cuda:{index}", handoff=HANDOFF) for index in (0, 1)]
    for index, batches in enumerate(zip(*zip(*loaders))):
        same(batches, host_loader())
        assert batches[0][0].gpu.index == index
    pause(os.getpid())
    """
    trainer = machine.start(script, {"devices": 3, "CUDA_VISIBLE_DEVICES": "2,0"}, HANDOFF=handoff)
    assert machine.gpus_used_by(int(trainer.says())) == [2, 0]
    assert machine.gpus_used_by(machine.daemon.engine.pid) == ([2, 0] if handoff == "ipc" else [])
    assert [s["gpu"] for s in machine.daemon.streams()] == ["FEED:03:00.0", "FEED:01:00.0"]


def test_cuda_means_the_gpu_that_is_current_when_batches_are_first_taken(machine):
    script = """
    unopened, opened = gpu_loader(), gpu_loader()
    assert len(opened) == 7
    Gpu.current = 1
    for loader in (unopened, opened):
        batches = list(loader)
        same(batches, host_loader())
        assert batches[0][0].gpu.index == 1
    """
    machine.run(script)


def test_a_forked_child_cannot_use_the_gpu_and_harms_nothing(machine, handoff):
    script = """
    loader, pinned = gpu_loader(handoff=HANDOFF), pinned_loader()
    steps, held = iter(loader), next(iter(pinned))
    batches = [next(steps)]
    if os.fork() == 0:
        with failure(feedd.Error, "open one after fork"):
            next(steps)
        with failure(feedd.SpecError, "spawn"):
            len(gpu_loader())
        loader.close()
        del held, pinned
        os._exit(0 if len(list(host_loader())) == 7 else 1)
    assert os.wait()[1] == 0
    same([held, *batches, *steps], [next(iter(host_loader())), *host_loader()])
    """
    machine.run(script, HANDOFF=handoff)
