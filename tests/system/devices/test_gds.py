"""GPUDirect Storage, through the real daemon on the simulated libcufile."""

import ctypes.util
import itertools
import json
import os
import re
import shutil

import numpy as np
import pytest
from daemons import FOREIGN_ROOT, feedctl, ring_mappings, wait_for, with_own_mounts
from simulator import Machine

ROWS, ROW_BYTES = 50, 5000  # rows straddle blocks, and the file ends inside one
CUFILE_INTERNAL_ERROR, CUDA_ERROR_UNKNOWN, CUDA_ERROR_ILLEGAL_ADDRESS = 5030, 999, 700

# One trainer serves every test, since starting Python takes longer than most of them.
SERVE = """
import json, logging.handlers, textwrap, traceback, simulated_trainer
from feedd import Array, Image, Int

simulated_trainer.ARENA_BYTES = 40 << 20
logging.getLogger("feedd").addHandler(log := logging.handlers.BufferingHandler(1000))

def gds_loader(**options):
    return gpu_loader(handoff="gds", **options)

def compare(**options):
    gpu()._used = 0
    with gds_loader(**options) as loader, host_loader(**options) as host:
        same(loader, host)
        return loader.stats()

for line in sys.stdin:
    os.environ["FEEDD_RUNTIME_DIR"], script = json.loads(line)
    result = None
    try:
        exec(textwrap.dedent(script))
        reply = {"result": result}
    except BaseException:
        reply = {"failure": traceback.format_exc()}
    print(json.dumps(reply), flush=True)
"""


class Rig(Machine):
    def serve(self):
        self.trainer = self.start(SERVE)

    def start_daemon(self, *flags, **settings):
        self.has_settings = bool(flags or settings)
        return super().start_daemon(*flags, **{"delay_us": 0, "upload_us": 200, **settings})

    def do(self, script):
        """Runs it in the trainer, whose variables last. Gives what it leaves in `result`."""
        request = json.dumps([str(self.daemon.directory), script])
        print(request, file=self.trainer.stdin, flush=True)
        reply = json.loads(self.trainer.says())
        assert "failure" not in reply, reply["failure"]
        return reply["result"]

    def compare(self, options=""):
        """Checks an epoch against the host's bytes, and gives the loader's statistics."""
        return self.do(f"result = compare({options})")

    def engine_calls(self, function):
        """The size of each that it has made."""
        calls = map(str.split, self.lines(f"calls.{self.daemon.engine.pid}"))
        return [int(call[-1]) for call in calls if call[0] == function]


@pytest.fixture(scope="module")
def arrays(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("arrays"), np.random.default_rng(0)
    np.save(root / "x.npy", random.random((ROWS, 25, ROW_BYTES // 100), dtype=np.float32))
    np.save(root / "small.npy", random.integers(-999, 999, (ROWS, 3), dtype=np.int16))
    np.save(root / "label.npy", random.integers(0, 9, ROWS, dtype=np.uint8))
    np.save(root / "swapped.npy", random.random((ROWS, 4)).astype(">f4"))
    np.save(root / "flags.npy", random.integers(0, 9, (ROWS, 4), dtype=np.uint8).view(bool))
    np.save(root / "image.npy", random.integers(0, 255, (ROWS, 8, 8, 3), dtype=np.uint8))
    try:
        os.close(os.open(root / "x.npy", os.O_DIRECT))
    except OSError:
        pytest.skip("the temporary folder does not take O_DIRECT")
    return root


@pytest.fixture(scope="module")
def shared_rig(tmp_path_factory, arrays, cache_dir):
    if "FEEDD_TEST_BUILD" not in os.environ:
        pytest.skip("run this through ./dev")
    rig = Rig(tmp_path_factory.mktemp("cuda"), arrays / "x.npy")
    if not (rig.libraries / "libcufile.so.0").exists():
        pytest.skip("the build has no cufile.h")
    rig.serve()
    rig.do(f"ALL, free = {str(arrays / '*.npy')!r}, gpu().free_bytes()")
    yield rig
    rig.stop()


@pytest.fixture
def rig(shared_rig):
    """Afterwards, nothing was misused and the device's memory is back."""
    if shared_rig.has_settings:
        shared_rig.start_daemon()
    shared_rig.do("gpu()._used = 0")
    yield shared_rig
    (shared_rig.directory / "stall_reads").unlink(missing_ok=True)
    shared_rig.do("until(lambda: gpu().free_bytes() == free)")
    assert shared_rig.take_violations() == []


def test_it_is_off_unless_asked_for(rig):
    rig.start_daemon()
    stats = rig.do("with gpu_loader() as loader: list(loader); result = loader.stats()")
    assert (stats["gds"], stats["gds_reason"], stats["bytes_read_gds"]) == ("off", "", 0)
    assert not [part for part in rig.daemon.engine.memory_maps() if "cufile" in part.path]


@pytest.mark.threads
@pytest.mark.parametrize(
    "options",
    [
        "",
        "shuffle=False",
        "shuffle_block=4, batch_size=7, pad_last=True, rank=1, world_size=2",
        "shuffle=False, sampler=[49, 0, 1, 1, 2, 48, 49]",
        "source=feedd.Split(FOLDER, fraction=(0.2, 0.9))",
    ],
)
def test_records_have_the_bytes_that_the_host_gives(rig, options):
    stats = rig.compare(options)
    assert (stats["handoff"], stats["gds"]) == ("ipc", "direct")
    assert stats["bytes_read_gds"] == stats["bytes_read"] >= stats["samples"] * ROW_BYTES


def test_neighbours_are_read_together(rig):
    stats = rig.compare("shuffle=False, batch_size=10")
    assert stats["reads"] * 10 * ROW_BYTES == stats["bytes_read"]


def test_other_fields_go_through_the_host_beside_the_records(rig):
    fields = "dict(label=Int(), x=Array(), image=Image(), small=Array(), last=Int(key='label'))"
    stats = rig.compare(f"source=ALL, fields={fields}")
    assert stats["gds"] == "direct" and stats["bytes_read_gds"] < stats["bytes_read"]
    assert stats["bytes_read_gds"] == pytest.approx(
        stats["samples_prepared"] * (ROW_BYTES + 6), abs=8 * (ROW_BYTES + 6)
    )


@pytest.mark.parametrize("shape", [(3, 11 << 20), (1100, 3)], ids=["bytes", "reads"])
def test_a_batch_may_take_several_turns_of_the_buffer(rig, tmp_path, shape):
    rows = np.frombuffer(np.random.default_rng(0).bytes(shape[0] * shape[1]), np.uint8)
    np.save(path := tmp_path / "rows.npy", rows.reshape(shape))
    stats = rig.compare(f"source={str(path)!r}, batch_size={shape[0]}, prefetch=1")
    assert stats["gds"] == "direct" and stats["bytes_read_gds"] >= rows.size


@pytest.mark.parametrize(("handoff", "through_host"), [("gds", False), ("ipc", True)])
def test_no_record_passes_through_the_ring(rig, arrays, handoff, through_host):
    rig.start_daemon()
    rig.do(f"loader = gpu_loader(handoff={handoff!r}, sampler=[7] * 40, shuffle=False)")
    rig.do("list(loader)")
    (mapping,) = ring_mappings(rig.trainer.pid)
    start, end = (int(address, 16) for address in mapping.split()[0].split("-"))
    with open(f"/proc/{rig.trainer.pid}/mem", "rb", buffering=0) as memory:
        ring = os.pread(memory.fileno(), end - start, start)
    rig.do("loader.close()")
    assert (np.load(arrays / "x.npy")[7].tobytes()[:64] in ring) == through_host
    assert (max(rig.engine_calls("cudaMemcpyAsync")) > ROW_BYTES) == through_host
    assert len(rig.engine_calls("cuFileRead")) == (0 if through_host else 40)


def test_resuming_and_seeking(rig):
    rig.do("""
    with gds_loader() as first, gds_loader() as second, host_loader() as host:
        steps = iter(first)
        batches = [next(steps) for _ in range(3)]
        second.load_state_dict(first.state_dict())
        same([*batches, *second], host)
        first.set_epoch(9), host.set_epoch(9)
        same(first, host)
        assert first.stats()["gds"] == second.stats()["gds"] == "direct"
    """)


def test_streams_on_two_gpus_share_the_driver(rig):
    rig.start_daemon()
    rig.do("""
    second_free = gpu(1).free_bytes()
    with gds_loader(device="cuda:0") as first, host_loader() as host:
        len(first)
        assert compare(device="cuda:1")["gds"] == "direct"
        same(first, host)
    until(lambda: gpu(1).free_bytes() == second_free)
    """)
    assert rig.lines(f"calls.{rig.daemon.engine.pid}").count("cuFileDriverOpen") == 1


@pytest.mark.threads
def test_a_new_engine_takes_it_up_again(rig):
    rig.start_daemon(upload_us=1000).expects_faults = True
    rig.do("loader = gds_loader(batch_size=4); steps = iter(loader); batches = [next(steps)]")
    rig.daemon.engine.kill()
    stats = rig.do("""
    with loader, host_loader(batch_size=4) as host:
        same([*batches, *steps], host)
        result = loader.stats()
    """)
    assert (stats["recoveries"], stats["gds"]) == (1, "direct") and rig.engine_calls("cuFileRead")


@pytest.mark.parametrize(
    ("settings", "mode", "reason"),
    [
        ({}, "direct", "straight into the GPU"),
        ({"CUFILE_ALLOW_COMPAT_MODE": "true"}, "unconfirmed", "allowed to read through host"),
        ({"CUFILE_FORCE_COMPAT_MODE": "true"}, "compatibility", "compatibility mode"),
        ({"gds": "no_driver"}, "compatibility", "compatibility mode"),
        ({"gds": "no_driver", "CUFILE_ALLOW_COMPAT_MODE": "false"}, "off", "open its driver"),
        ({"gds": "unsupported"}, "off", "cannot open its driver"),
        ({"gds": "other_file_system"}, "off", r"x\.npy: cuFile cannot use the file"),
        ({"ipc": "refuse"}, "off", "needs the ipc hand-off"),
        ({"ipc": "detached"}, "off", "needs the ipc hand-off"),
    ],
)
def test_the_loader_and_the_status_tell_the_mode(rig, settings, mode, reason):
    daemon = rig.start_daemon(**settings)
    stats, warnings = rig.do("""
    log.flush()
    loader = gds_loader()
    with host_loader() as host:
        same(loader, host)
    result = loader.stats(), [record.getMessage() for record in log.buffer]
    """)
    (stream,) = [stream for stream in daemon.streams() if stream["gpu"]]
    text = feedctl("status", "--runtime-dir", daemon.directory).stdout
    rig.do("loader.close()")
    for told in (stats, stream):
        assert told["gds"] == mode and re.search(reason, told["gds_reason"])
        assert (told["bytes_read_gds"] > 0) == (mode != "off")
    assert re.search(f"GPUDirect +{mode}, since .*{reason}", text)
    assert [re.search(reason, line) is not None for line in warnings] == [True] * (mode != "direct")
    assert not os.path.exists("cufile.log")


def test_paths_are_those_of_the_trainers_root(rig, arrays, tmp_path):
    (mount := tmp_path / "mount").mkdir()
    prefix = with_own_mounts(f"mount --bind {arrays} {mount}")
    (config := tmp_path / "feedd.conf").write_text(FOREIGN_ROOT)
    rig.start_daemon("--config", config)
    script = """
    same(loader := gpu_loader(handoff="gds"), host_loader())
    print(loader.stats()["gds"])
    loader.close()
    """
    assert rig.run(script, prefix=prefix, FOLDER=str(mount / "x.npy")) == "direct"


def test_without_the_library(rig, tmp_path):
    if ctypes.util.find_library("cufile"):
        pytest.skip("this machine has a libcufile")
    for library in rig.libraries.glob("libcuda*.so.*[0-9]"):
        shutil.copy(library, tmp_path)
    rig.start_daemon(LD_LIBRARY_PATH=tmp_path)
    stats = rig.compare()
    assert (stats["handoff"], stats["gds"]) == ("ipc", "off")
    assert "cannot find libcufile.so.0" in stats["gds_reason"]


def test_a_spec_that_needs_the_cpu_goes_through_the_host(rig):
    for options, reason in {
        "fields={'image': Image(), 'label': Int()}": "'image' is not an Array",
        "fields={'x': Array(dtype='float16')}": "'x' has its numbers converted",
        "fields={'flags': Array()}": "'flags' has its numbers converted",
        "fields={'x': Array(length=30)}": "'x' is padded or cut",
        "fields={'swapped': Array()}": "byte order",
        "fields={'x': Array()}, cache='encoded'": "cache=",
    }.items():
        stats = rig.compare(f"source=ALL, {options}")
        assert (stats["gds"], stats["bytes_read_gds"]) == ("off", 0)
        assert reason in stats["gds_reason"]
    assert "one .npy file" in rig.compare("source=feedd.Mix([(FOLDER, 1)])")["gds_reason"]


@pytest.mark.threads
@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        (f"cuFileRead:20:{CUFILE_INTERNAL_ERROR}", "cuFile cannot read the file"),
        (f"cudaMemcpyAsync:14:{CUDA_ERROR_UNKNOWN}", "cannot copy records on the GPU"),
    ],
)
def test_a_read_that_fails_is_made_again_on_the_host(rig, fault, reason):
    daemon = rig.start_daemon(fail=fault)
    stats = rig.compare()
    assert (stats["gds"], stats["recoveries"]) == ("off", 0)
    assert reason in stats["gds_reason"]
    assert 0 < stats["bytes_read_gds"] < stats["bytes_read"]
    assert daemon.log.count("going on without GPUDirect Storage") == 1


@pytest.mark.parametrize(
    ("functions", "code", "least"),
    [("cuFile*", CUFILE_INTERNAL_ERROR, 8), ("cudaMalloc", CUDA_ERROR_UNKNOWN, 1)],
)
def test_whichever_call_fails_the_bytes_are_right(rig, functions, code, least):
    for nth in itertools.count(1):
        faults = len(rig.lines("faults"))
        rig.start_daemon(fail=f"{functions}:{nth}:{code}")
        assert rig.compare("shuffle=False, batch_size=2, sampler=[4, 2, 7]")["recoveries"] == 0
        rig.do("until(lambda: gpu().free_bytes() == free)")
        if len(rig.lines("faults")) == faults:
            break
    assert nth > least


def test_it_is_given_up_if_engines_keep_dying_on_it(rig):
    rig.start_daemon(fail=f"cuFileRead:1:{CUDA_ERROR_ILLEGAL_ADDRESS}").expects_faults = True
    stats = rig.compare()
    assert (stats["handoff"], stats["gds"]) == ("ipc", "off")
    assert "engines kept dying" in stats["gds_reason"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ("os.truncate(path, 9000)", "has changed from"),
        ("np.save(path, np.load(path) + 1)", "has (been written to|changed from)"),
        ("np.save(new := path + '.npy', np.load(path) + 1); os.rename(new, path)", "written to"),
    ],
)
def test_a_file_that_changes_is_the_same_error_as_on_the_host(rig, tmp_path, change, complaint):
    path = shutil.copy(rig.folder, tmp_path)
    os.utime(path, (1, 1))
    rig.do(f"""
    with gds_loader(source=(path := {path!r}), prefetch=1) as loader:
        next(steps := iter(loader))
        {change}
        with failure(feedd.DataError, r"x\\.npy: row \\d+: the file .*{complaint}"):
            list(steps)
    """)


@pytest.mark.threads
def test_a_read_that_hangs_holds_up_no_other_stream_and_no_close(rig):
    (stall := rig.directory / "stall_reads").touch()
    rig.do("""
    with gds_loader(timeout=1.5) as stuck:
        len(stuck)
        with gpu_loader(handoff="ipc") as other, host_loader() as host:
            same(other, host)
        with failure(feedd.DaemonError, r"reading sample \\d+ from .*x\\.npy"):
            list(stuck)
        frees = calls().count("cuMemFree")
    assert calls().count("cuMemFree") == frees + 1
    """)
    wait_for(lambda: not ring_mappings(rig.daemon.engine.pid), "the ring to go")
    stall.unlink()


def test_the_buffer_counts_toward_the_device_budget(rig):
    rig.do("plain, loader = gpu_loader(), gds_loader(); len(plain), len(loader)")
    plain, with_gds = (stream["device_bytes"] for stream in rig.daemon.streams())
    rig.do("plain.close(), loader.close()")
    assert with_gds == plain + (2 << 20)
