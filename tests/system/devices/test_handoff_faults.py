"""Deaths, CUDA errors and bad messages during a hand-off, on the CUDA simulator."""

import os
import signal

import pytest
from daemons import has_ended, wait_for
from raw_client import RawClient, frame

pytest_plugins = ["simulator"]

FIRST_GPU = {"uuid": bytes(range(16)), "total_bytes": 1 << 32}
ON_DEVICE = {"gpu": FIRST_GPU, "device_slots": True}
IMPORT = {"import": {"handle": bytes(64)}}
REQUEST_COPY = 2

BYSTANDER = """
loader = gpu_loader(handoff=HANDOFF)
steps = iter(loader)
batches = [next(steps)]
pause("open")
same([*batches, *steps], host_loader())
print("right")
"""


@pytest.mark.threads
@pytest.mark.parametrize("where", ["ipc", "upload", "pinned"])
def test_the_loop_outlives_the_engine_and_the_daemon(machine, where):
    script = """
    free = gpu().free_bytes()
    options = {"batch_size": 2, "prefetch": 2}
    on_host = WHERE == "pinned"
    loader = pinned_loader(**options) if on_host else gpu_loader(handoff=WHERE, **options)
    steps = iter(loader)
    batches = [next(steps)]
    pause("open")
    batches += [next(steps) for _ in range(8)]
    pause("went on")
    same([*batches, *steps], host_loader(**options))
    stats = loader.stats()
    del batches
    loader.close()
    with gpu_loader() as sweeper:
        next(iter(sweeper))
    until(lambda: gpu().free_bytes() == free)
    print(stats["handoff"], stats["recoveries"])
    """
    trainer = machine.start(script, WHERE=where)
    trainer.says()
    machine.daemon.expects_faults = True
    machine.daemon.engine.kill()
    trainer.resume()
    machine.daemon.restart(signal.SIGKILL)
    assert trainer.resume() == f"{where} 2"


def test_a_lost_engine_is_not_replaced_during_a_graph_capture(machine):
    script = """
    loader = pinned_loader(batch_size=2, prefetch=1)
    steps = iter(loader)
    batches = [next(steps)]
    pause("open")
    with gpu().capturing(), failure(feedd.SpecError, "being captured"):
        for batch in steps:
            batches.append(batch)
    same([*batches, *steps], host_loader(batch_size=2))
    print("right")
    """
    trainer = machine.start(script)
    trainer.says()
    machine.daemon.expects_faults = True
    (engine := machine.daemon.engine).kill()
    wait_for(lambda: has_ended(engine), "the engine's end")
    assert trainer.resume() == "right"


def test_slots_are_not_freed_while_a_frozen_engine_has_them_open(machine):
    script = """
    free = gpu().free_bytes()
    loader = gpu_loader(handoff="ipc")
    next(iter(loader))
    pause("open")
    loader.close()
    pause(calls().count("cuMemFree"))
    with gpu_loader(handoff="ipc") as other:
        same(other, host_loader())
    print(free - gpu().free_bytes())
    """
    trainer = machine.start(script)
    trainer.says()
    # With no copy under way, so that the engine holds none of the simulator's locks.
    wait_for(lambda: machine.daemon.streams()[0]["slots"]["ready"] == 3, "a full ring")
    machine.daemon.engine.suspend()
    try:
        assert trainer.resume() == "0"
    finally:
        machine.daemon.engine.resume()
    assert trainer.resume() == "0"


@pytest.mark.threads
def test_a_frozen_or_killed_trainer_harms_no_other_and_its_memory_comes_back(machine, handoff):
    script = """
    free = gpu().free_bytes()
    pause("ready")
    with gpu_loader(handoff=HANDOFF) as loader:
        steps = iter(loader)
        batches = [next(steps) for _ in range(3)]
        pause("the other is frozen")
        same([*batches, *steps], host_loader())
    until(lambda: gpu().free_bytes() == free)
    print("not even the engine's context is left")
    """
    machine.start_daemon(upload_us=30000)
    survivor = machine.start(script, HANDOFF=handoff)
    survivor.says()
    victim = machine.start(BYSTANDER, HANDOFF=handoff)
    victim.says()
    victim.send_signal(signal.SIGSTOP)
    assert survivor.resume()
    victim.kill()
    assert "context" in survivor.resume()
    assert machine.daemon.status()["engine_failures"] == 0


def test_a_trainer_killed_in_the_middle_of_a_copy(machine):
    machine.start_daemon(upload_us=150000)
    victim = machine.start("loader = gpu_loader(); pause(len(loader))")
    victim.says()
    log = f"calls.{machine.daemon.engine.pid}"
    wait_for(lambda: sum("Memcpy" in call for call in machine.lines(log)) > 1, "a copy")
    victim.kill()
    wait_for(lambda: "cudaDeviceReset" in machine.lines(log), "the engine's context to go")
    assert machine.daemon.status()["engine_failures"] == 0


def test_a_sticky_error_ends_one_engine_and_loses_no_batch(machine):
    machine.start_daemon(fail="cudaMemcpyAsync:20:700").expects_faults = True
    script = """
    loader = gpu_loader(batch_size=2, handoff="ipc")
    same(loader, host_loader(batch_size=2))
    print(loader.stats()["recoveries"])
    """
    assert machine.run(script) == "1"
    assert "GPU fault, which ends this engine" in machine.daemon.log


def test_upload_takes_over_from_engines_that_keep_dying_on_the_gpu(machine):
    machine.start_daemon(fail="cudaMemcpyAsync:2:700").expects_faults = True
    script = """
    loader = gpu_loader()
    same(loader, host_loader())
    print(loader.stats()["handoff"], loader.stats()["handoff_reason"])
    """
    assert machine.run(script).startswith("upload engines kept dying")


def test_a_failure_to_close_ends_no_engine_whose_context_goes_anyway(machine):
    machine.start_daemon(fail="cudaIpcCloseMemHandle:1:400")
    script = """
    bystander = iter(host_loader(batch_size=2))
    next(bystander)
    with gpu_loader(handoff="ipc") as loader:
        len(loader)
    assert len(list(bystander)) == 24
    """
    machine.run(script)
    assert machine.lines("faults")


def test_a_sticky_error_in_the_trainer_ends_only_its_stream(machine, handoff):
    bystander = machine.start(BYSTANDER, HANDOFF=handoff)
    bystander.says()
    script = """
    with failure(feedd.DaemonError, "ILLEGAL_ADDRESS"), gpu_loader(handoff=HANDOFF) as loader:
        list(loader)
    """
    machine.run(script, {"fail": "cuEventQuery:2:700"}, HANDOFF=handoff)
    assert bystander.resume() == "right"


def send_import(client, message=IMPORT):
    ours, lease = os.pipe()
    client.send(frame(**message), lease)
    os.close(lease)
    return open(ours, "rb")


def test_the_engine_takes_no_exclusive_gpu_even_when_asked(machine):
    with RawClient(machine.start_daemon(exclusive=1)) as client:
        client.start(machine.folder, **ON_DEVICE)
        with send_import(client) as lease:
            assert "exclusive mode" in client.receive()[0].imported.refusal
            assert lease.read() == b""
    assert machine.lines("contexts") == []


def forged_handle(client):
    with send_import(client):
        assert "device memory" in client.receive()[0].imported.refusal


def copy_without_import(client):
    client.queue(0, flags=REQUEST_COPY)
    client.submit()


def send(**message):
    return lambda client: client.send(frame(**message))


def importing(message=IMPORT):
    return lambda client: send_import(client, message).close()


UPLOAD = send(handoff={"path": "upload"})
BAD_SEQUENCES = [
    ({}, [importing()], "Import is for a stream with device slots"),
    (ON_DEVICE, [send(**IMPORT)], "a lease"),
    (ON_DEVICE, [importing({"import": {"handle": b"short"}})], "64 bytes"),
    (ON_DEVICE, [forged_handle, importing()], "comes once"),
    (ON_DEVICE, [UPLOAD, importing()], "comes once"),
    (ON_DEVICE, [copy_without_import], "makes no sense"),
    (ON_DEVICE, [send(handoff={"path": "ipc"})], "Handoff must"),
    (ON_DEVICE, [send(handoff={"path": "pigeon" * 99})], "Handoff must"),
    (ON_DEVICE, [UPLOAD, UPLOAD], "Handoff must"),
    ({"gpu": FIRST_GPU}, [UPLOAD], "Handoff must"),
    ({}, [send(handoff={"path": "pinned"})], "Handoff must"),
]


@pytest.mark.threads
def test_bad_messages_fail_only_their_stream(machine):
    bystander = machine.start(BYSTANDER, HANDOFF="ipc")
    bystander.says()
    for options, actions, complaint in BAD_SEQUENCES:
        with RawClient(machine.daemon) as client:
            client.start(machine.folder, **options)
            for action in actions:
                action(client)
            assert complaint in client.last_words()
    for options in ({"device_slots": True}, {"gpu": {"uuid": b"short"}}):
        with RawClient(machine.daemon) as client:
            client.send_open(machine.folder, **options)
            assert "UUID" in client.last_words()
    for action in (importing(), UPLOAD):
        with RawClient(machine.daemon) as client:
            client.open(machine.folder, **ON_DEVICE)
            action(client)
            assert "out of turn" in client.last_words()
    with RawClient(machine.daemon) as client:
        client.start(machine.folder, **ON_DEVICE)
        forged_handle(client)
        copy_without_import(client)
        wait_for(lambda: client.is_ready(0), "the batch")
        assert client.report(0).HasField("error")
    assert bystander.resume() == "right"
    assert machine.daemon.status()["engine_failures"] == 0


# Device memory stays if the call fails that frees it, or one that tells whether that is safe yet.
NEEDED_TO_FREE = (
    "cuMemFree",
    "cudaDeviceReset",
    "cuCtxPushCurrent",
    "cuEventCreate",
    "cuCtxRecordEvent",
    "cuStreamIsCapturing",
    "cuThreadExchangeStreamCaptureMode",
)


def each_call_failing(machine, run):
    """Counts up until the fault no longer comes. Gives the exit statuses."""
    statuses, faults = [], -1
    while faults < len(machine.lines("faults")):
        nth, faults = len(statuses) + 1, len(machine.lines("faults"))
        result = run(f"*:{nth}:999")
        context = nth, machine.lines("faults")[-1:], result.stderr
        assert result.returncode in (0, 2) and not machine.lines("violations"), context
        if result.stdout and not machine.lines("faults")[-1].endswith(NEEDED_TO_FREE):
            assert int(result.stdout.removesuffix(" bytes kept\n")) <= 0, context
        statuses.append(result.returncode)
    return statuses


@pytest.mark.parametrize("path", ["ipc", "upload", "pinned"])
def test_whichever_call_fails_in_the_trainer_there_is_an_error_or_right_bytes(machine, path):
    machine.start_daemon(upload_us=0)
    statuses = each_call_failing(
        machine, lambda fail: machine.borrow("short", path, fail=fail, upload_us=100)
    )
    assert len(statuses) > 50 and set(statuses) == {0, 2}


def test_whichever_call_fails_in_the_engine_there_is_an_error_or_right_bytes(machine):
    def run(fail):
        machine.start_daemon(fail=fail).expects_faults = True
        result = machine.borrow("short", "auto")
        log = machine.daemon.log
        machine.stop_daemon()
        assert "signal" not in log, log
        return result

    statuses = each_call_failing(machine, run)
    assert len(statuses) > 20 and set(statuses) == {0, 2}
