"""Borrowing device slots from C, on the CUDA simulator: see programs/borrow_batches.c."""

import pytest

pytest_plugins = ["simulator"]


@pytest.mark.threads
@pytest.mark.parametrize(
    "scenario", ["eager", "lagging", "no_stream", "threads", "hold", "capture"]
)
def test_the_bytes_are_right_and_the_memory_comes_back(machine, scenario, handoff):
    result = machine.borrow(scenario, handoff)
    assert (result.returncode, result.stdout) == (0, "0 bytes kept\n"), result.stderr


@pytest.mark.parametrize("scenario", ["lagging", "no_stream"])
@pytest.mark.parametrize("path", ["upload", "pinned"])
def test_on_a_driver_without_context_events(machine, scenario, path):
    result = machine.borrow(scenario, path, driver_version=12000)
    assert (result.returncode, result.stdout) == (0, "0 bytes kept\n"), result.stderr


@pytest.mark.parametrize(
    ("scenario", "path", "in_trainer", "in_engine"),
    [
        pytest.param("lagging", "ipc", "cuEventRecord", "", id="no fence on a stream"),
        pytest.param("no_stream", "ipc", "cuCtxRecordEvent", "", id="no fence on the context"),
        pytest.param("no_stream", "upload", "cuCtxRecordEvent", "", id="no fence before an upload"),
        pytest.param("eager", "ipc", "", "cudaEventSynchronize:2", id="ipc publishes early"),
        pytest.param("eager", "upload", "cuEventQuery", "", id="upload publishes early"),
    ],
)
def test_these_tests_notice_a_missing_wait(machine, scenario, path, in_trainer, in_engine):
    slow = {"upload_us": 30000} if scenario == "eager" else {}
    machine.start_daemon(skip=in_engine, **slow).expects_faults = True
    result = machine.borrow(scenario, path, skip=in_trainer, **slow)
    assert result.returncode == 1 and "wrong bytes" in result.stderr
    machine.stop_daemon()
    machine.take_violations()
