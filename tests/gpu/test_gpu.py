"""The hand-off with real PyTorch on a real, idle GPU: `pytest -rs tests/gpu`."""

import functools
import importlib.util
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import feedd
from feedd import transforms

torch = pytest.importorskip("torch")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch sees no GPU"),
    pytest.mark.usefixtures("own_daemon"),
]

NORMALIZE = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
STEP_CYCLES = 100_000_000  # about 50 ms: far longer than a batch takes to make
MEMORY_TOLERANCE = 32 << 20  # less than one loader's slots


@pytest.fixture
def load(images):
    def load(dtype="float32", **options):
        steps = [transforms.RandomResizedCrop(224), transforms.ToDtype(dtype, scale=True)]
        steps += [NORMALIZE] if dtype != "uint8" else []
        defaults = {"batch_size": 16, "shuffle": True, "transform": steps, "timeout": 60}
        opened.append(feedd.Loader(images, **{**defaults, **options}))
        return opened[-1]

    opened = []
    yield load
    for loader in opened:
        loader.close()


@pytest.fixture(params=["ipc", "upload"])
def load_on_gpu(request, load):
    if request.param == "ipc" and (reason := ipc_obstacle(load)):
        pytest.skip(f"ipc does not work here: {reason}")
    return functools.partial(load, device="cuda", handoff=request.param)


def ipc_obstacle(load):
    with load(device="cuda") as loader:
        stats = loader.stats()
    return "" if stats["handoff"] == "ipc" else stats["handoff_reason"]


def compute():
    torch.cuda._sleep(STEP_CYCLES)


def assert_same_tensor(ours, host):
    if isinstance(host, list):
        for pair in zip(ours, host, strict=True):
            assert_same_tensor(*pair)
        return
    assert ours.is_cuda
    assert (ours.dtype, ours.shape, ours.stride()) == (host.dtype, host.shape, host.stride())
    assert torch.equal(*(t.cpu().contiguous().view(torch.uint8) for t in (ours, host)))


def assert_same(batches, host_batches):
    torch.cuda.synchronize()
    for ours, host in zip(batches, host_batches, strict=True):
        for pair in zip((*ours, ours.ids, ours.valid), (*host, host.ids, host.valid), strict=True):
            assert_same_tensor(*pair)


def free_bytes():
    torch.cuda.synchronize()
    torch.cuda.empty_cache()
    return torch.cuda.mem_get_info()[0]


def await_memory(free_before):
    deadline = time.monotonic() + 30
    while (missing := free_before - free_bytes()) > MEMORY_TOLERANCE:
        assert time.monotonic() < deadline, f"{missing >> 20} MiB did not come back"
        time.sleep(0.1)


# These two come first: once this process has a context, an exclusive GPU admits no other.


def test_check_gpu(own_daemon, capsys):
    result = own_daemon.feedctl("check-gpu")
    with capsys.disabled():
        print(f"\n{result.stdout}")
    assert result.returncode == 0, result.stdout + result.stderr


JAX_TRAINER = """
import sys, feedd, jax, numpy
if jax.default_backend() != "gpu":
    sys.exit(77)
options = {"batch_size": 16, "shuffle": True, "timeout": 60}
batches = list(feedd.Loader(sys.argv[1], output="jax", device="cuda", **options))
for ours, host in zip(batches, feedd.Loader(sys.argv[1], output="numpy", **options), strict=True):
    for array, expected in zip((*ours, ours.ids), (*host, host.ids), strict=True):
        assert array.devices() == {jax.local_devices()[0]}
        assert numpy.array_equal(array, expected)
"""


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax(images):
    environment = {**os.environ, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = [sys.executable, "-c", JAX_TRAINER, images]
    status = subprocess.run(command, env=environment, timeout=120).returncode
    if status == 77:
        pytest.skip("JAX sees no GPU")
    assert status == 0


@pytest.mark.parametrize("on_side_stream", [False, True])
def test_bytes_under_a_busy_consumer(load, load_on_gpu, on_side_stream):
    loader, host, batches = load_on_gpu(), load(), []
    with torch.cuda.stream(torch.cuda.Stream() if on_side_stream else None):
        for _ in range(2):
            for batch in loader:
                compute()
                batches.append(batch)
    assert_same(batches, [*host, *host])


def test_bytes_for_a_consumer_that_is_always_waiting(load, load_on_gpu):
    def first_batches(loader):
        for epoch in (5, 3, 8, 1, 6, 2):
            loader.set_epoch(epoch)
            yield loader.peek()
            yield next(iter(loader))

    assert_same(list(first_batches(load_on_gpu())), first_batches(load()))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float16", "bfloat16"])
def test_dtypes_and_normalize_on_device(load, dtype, channels_last):
    options = {"dtype": dtype, "channels_last": channels_last, "batch_size": 48}
    expected = list(load(**options))
    for deferred in (False, True):
        assert_same(list(load(device="cuda", normalize_on_device=deferred, **options)), expected)


def test_taking_a_batch_does_not_wait_for_the_gpu(load_on_gpu):
    steps = iter(load_on_gpu(batch_size=8))
    for _ in range(10):
        next(steps)
    torch.cuda.synchronize()
    torch.cuda._sleep(40 * STEP_CYCLES)
    next(steps)
    assert not torch.cuda.current_stream().query()
    torch.cuda.synchronize()


def test_pinned_batches_outlast_late_copies_on_a_side_stream(load):
    loader, side, uploads = load(pin_memory=True), torch.cuda.Stream(), []
    for images, _ in loader:
        assert images.is_pinned()
        with torch.cuda.stream(side):
            compute()
            uploads.append(images.to("cuda", non_blocking=True))
    del images
    loader.close()
    torch.cuda.synchronize()
    for ours, (host, _) in zip(uploads, load(), strict=True):
        assert_same_tensor(ours, host)


class Doubler:
    """A graph that doubles a batch, captured while `meanwhile` runs."""

    def __init__(self, example, meanwhile, mode="global"):
        self.input, self.graph = example.to("cuda", copy=True), torch.cuda.CUDAGraph()
        self.input * 2  # loads the kernel
        with torch.cuda.graph(self.graph, capture_error_mode=mode):
            self.output = self.input * 2
            meanwhile()

    def assert_works_on(self, images):
        self.input.copy_(images)
        self.graph.replay()
        assert_same_tensor(self.output, images.cpu() * 2)


def test_taking_a_batch_during_a_capture_is_refused_and_loses_nothing(load, load_on_gpu):
    def take():
        with pytest.raises(feedd.SpecError, match="before the capture"):
            next(steps)

    steps = iter(load_on_gpu())
    first = next(steps)
    doubler, rest = Doubler(first[0], take), list(steps)
    assert_same([first, *rest], load())
    doubler.assert_works_on(rest[0][0])


def test_another_thread_may_take_batches_during_a_capture(load, load_on_gpu):
    def take_some():
        for _ in range(8):
            ids.append(next(steps).ids)

    steps, ids = iter(load_on_gpu(drop_last=True)), []
    example = next(steps)[0]
    with ThreadPoolExecutor(1) as thread:
        # In the default mode, PyTorch's own allocations in another thread would break it.
        doubler = Doubler(example, lambda: thread.submit(take_some).result(), "thread_local")
    doubler.assert_works_on(example)
    assert [i.tolist() for i in ids] == [batch.ids.tolist() for batch in load()][1:9]


@pytest.mark.parametrize("where", [{"device": "cuda"}, {"pin_memory": True}], ids=str)
def test_releasing_seeking_and_closing_break_no_capture(load, where):
    def let_go():
        held.clear()
        loader.set_epoch(3)
        loader.close()

    loader = load(**where)
    held = list(loader)
    example = held[0][0].clone()
    Doubler(example, let_go).assert_works_on(example)


def second_epoch(loader):
    loader.set_epoch(1)
    return loader


def test_killing_the_engine(load, load_on_gpu, own_daemon):
    loader = load_on_gpu()
    steps = iter(loader)
    batches = [next(steps)]
    (engine,) = own_daemon.status()["engines"]
    os.kill(engine["pid"], signal.SIGKILL)
    assert_same([*batches, *steps], load())
    assert_same(loader, second_epoch(load()))
    assert loader.stats()["recoveries"] == 1


VICTIM = """
import sys, feedd
loader = feedd.Loader(sys.argv[1], batch_size=100, device="cuda", handoff=sys.argv[2], prefetch=8)
next(iter(loader))
print("running", flush=True)
while True:
    for batch in loader:
        pass
"""


def test_killing_a_trainer(load, load_on_gpu, images, own_daemon):
    if "exclusive" in (reason := ipc_obstacle(load)) or "MPS" in reason:
        pytest.skip(f"no second process should be killed on this GPU: {reason}")
    survivor = load_on_gpu()
    steps = iter(survivor)
    batches = [next(steps)]
    free_before, failures = free_bytes(), own_daemon.status()["engine_failures"]
    command = [sys.executable, "-c", VICTIM, images, survivor.stats()["handoff"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
        try:
            assert victim.stdout.readline() == "running\n"
        finally:
            victim.kill()
    await_memory(free_before)
    assert_same([*batches, *steps], load())
    assert own_daemon.status()["engine_failures"] == failures


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="it needs two GPUs")
def test_a_second_gpu(load, load_on_gpu):
    with torch.cuda.device(1):
        current = list(load_on_gpu())
    named = list(load_on_gpu(device="cuda:1"))
    assert current[0][0].device == named[0][0].device == torch.device("cuda:1")
    assert torch.cuda.current_device() == 0
    assert_same(current, load())
    assert_same(named, load())


def test_ragged_images(load, load_on_gpu):
    # The enlargement is so rare that some batches outgrow their pool, and spill.
    enlarge = transforms.RandomApply([transforms.Resize(1500)], 0.02)
    steps = [transforms.RandomRotation(40, expand=True), enlarge]
    options = {"transform": steps, "ragged": True, "channels_last": True}
    batches = []
    for batch in load_on_gpu(**options):
        compute()
        batches.append(batch)
    assert_same(batches, load(**options))
    pinned = load(transform=steps[:1], ragged=True, pin_memory=True)
    assert all(image.is_pinned() for image in next(iter(pinned))[0])


def test_python_steps_in_workers(load):
    steps = [transforms.RandomResizedCrop(64), transforms.ToTensor(), lambda image: 1 - image]
    compute()  # so that the workers are forked from a process that uses CUDA
    on_gpu = load(transform=steps, num_workers=2, device="cuda")
    assert_same(list(on_gpu), load(transform=steps, num_workers=0))
    assert next(iter(load(transform=steps, num_workers=2, pin_memory=True)))[0].is_pinned()
