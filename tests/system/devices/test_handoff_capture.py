"""A loader beside a CUDA graph capture. Each `capturing` block fails if its capture was broken."""

import pytest

pytest_plugins = ["simulator"]


def test_taking_a_device_batch_is_refused_and_loses_nothing(machine, handoff):
    script = """
    loader = gpu_loader(handoff=HANDOFF)
    steps = iter(loader)
    batches = [next(steps)]
    with gpu().capturing():
        with failure(feedd.SpecError, "take the batch before the capture"):
            next(steps)
        with failure(feedd.SpecError, "take the batch before the capture"):
            loader.peek()
    same([*batches, *steps], host_loader())
    """
    machine.run(script, HANDOFF=handoff)


@pytest.mark.parametrize("path", ["ipc", "upload", "pinned"])
def test_releasing_seeking_and_closing_break_no_capture(machine, path):
    script = """
    def make():
        return pinned_loader() if PATH == "pinned" else gpu_loader(handoff=PATH)

    free = gpu().free_bytes()
    for action in ("set_epoch", "load", "close", "drop", "outlive"):
        loader = make()
        *_, batch = loader
        state = loader.state_dict()
        if action == "outlive":
            loader.close()
        with gpu().capturing():
            del batch, _
            if action == "set_epoch":
                loader.set_epoch(5)
            elif action == "load":
                loader.load_state_dict(state)
            elif action == "close":
                loader.close()
            elif action == "drop":
                del loader
    with make() as loader:
        len(loader)
    assert gpu().free_bytes() == free
    assert calls().count("cuMemHostRegister") == calls().count("cuMemHostUnregister")
    """
    machine.run(script, PATH=path)


def test_pinned_batches_come_during_a_capture_until_the_slots_run_out(machine):
    script = """
    steps, ids = iter(pinned_loader(batch_size=2, shuffle=False)), []
    ids += next(steps).ids.tolist()
    with gpu().capturing(), failure(feedd.SpecError, "while a CUDA graph is being captured"):
        while True:
            ids += next(steps).ids.tolist()
    assert 4 < len(ids) < 50
    assert ids + [index for batch in steps for index in batch.ids.tolist()] == list(range(50))
    """
    machine.run(script)


def test_a_device_loader_leaves_another_threads_capture_alone(machine, handoff):
    script = """
    with gpu().capturing_elsewhere(), gpu_loader(handoff=HANDOFF) as loader:
        batches = [loader.peek(), next(iter(loader))]
        loader.set_epoch(0)
        batches += loader
    host = list(host_loader())
    same(batches, [host[0], host[0], *host])
    """
    machine.run(script, HANDOFF=handoff)


def test_a_pinned_loader_cannot_see_another_threads_capture_and_owns_up(machine):
    script = """
    steps = iter(pinned_loader())
    with failure(AssertionError, "cuStreamEndCapture"), gpu().capturing_elsewhere():
        with failure(feedd.SpecError, "broke a CUDA graph capture on another stream"):
            for batch in steps:
                pass
    """
    machine.run(script)
    assert all("cuCtxRecordEvent" in line for line in machine.take_violations())
