"""Takes PyTorch's place in a process that runs on the CUDA simulator. Importing it installs it."""

import contextlib
import ctypes
import functools
import os
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

import numpy as np

import feedd
from feedd import _frameworks, _stream

ARENA_BYTES = 16 << 20
ITEM_SIZES = {
    "int16": 2,
    "uint8": 1,
    "bool": 1,
    "float16": 2,
    "bfloat16": 2,
    "float32": 4,
    "int64": 8,
}
NON_BLOCKING, MEMORY_TYPE, HOST_MEMORY = 1, 2, 1

_defaults = {"batch_size": 8, "shuffle": True, "seed": 3, "timeout": 30}


@functools.cache
def _driver():
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuInit(0) == 0
    return driver


def cuda(function, *arguments):
    result = getattr(_driver(), function)(*arguments)
    assert result == 0, f"{function} gave {result}"


def _make(function, *arguments):
    made = c_void_p()
    cuda(function, byref(made), *arguments)
    return made


class Gpu:
    """Has what feedd asks of TorchCuda, and what a test needs to play the trainer."""

    current = 0

    def __init__(self, index):
        self.index = index
        self._context = _make("cuDevicePrimaryCtxRetain", index)
        self._local = threading.local()
        with self.entered():
            self._spin = _make("cuModuleGetFunction", _make("cuModuleLoadData", b""), b"feedd_spin")
            # As a caching allocator in its steady state, these never call CUDA again.
            self._device = _make("cuMemAlloc_v2", c_size_t(ARENA_BYTES)).value
            self._host = _make("cuMemAllocHost_v2", c_size_t(ARENA_BYTES)).value
        self._used = 0
        self._main_stream = self.new_stream()

    @contextlib.contextmanager
    def entered(self):
        cuda("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            _make("cuCtxPopCurrent_v2")

    def call(self, function, *arguments):
        with self.entered():
            cuda(function, *arguments)

    def new_stream(self):
        with self.entered():
            return _make("cuStreamCreate", NON_BLOCKING).value

    def current_stream(self):
        return getattr(self._local, "stream", self._main_stream)

    @contextlib.contextmanager
    def on_new_stream(self):
        self._local.stream = self.new_stream()
        try:
            yield c_void_p(self._local.stream)
        finally:
            del self._local.stream

    @contextlib.contextmanager
    def capturing(self):
        """As torch.cuda.graph: in global mode, on a stream of its own. Fails if it was broken."""
        with self.on_new_stream() as stream:
            self.call("cuStreamBeginCapture_v2", stream, 0)
            self.compute(1)
            yield
            self.call("cuStreamEndCapture", stream, byref(c_void_p()))

    @contextlib.contextmanager
    def capturing_elsewhere(self):
        capture = self.capturing()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(capture.__enter__).result()
            yield
            thread.submit(capture.__exit__, None, None, None).result()

    def compute(self, milliseconds):
        nanoseconds = c_uint64(milliseconds * 10**6)
        parameters = (c_void_p * 1)(ctypes.addressof(nanoseconds))
        stream = c_void_p(self.current_stream())
        self.call("cuLaunchKernel", self._spin, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

    def free_bytes(self):
        self.call("cuMemGetInfo_v2", byref(free := c_size_t()), byref(c_size_t()))
        return free.value

    def allocate(self, shape, strides, dtype):
        tensor = DeviceTensor(self, self._used, shape, strides, dtype)
        self._used += -(-tensor.nbytes // 256) * 256
        assert self._used <= ARENA_BYTES
        return tensor, self._device + tensor.offset

    def free_all(self):
        """For a loop that keeps no tensor."""
        self._used = 0

    def upload(self, array):
        """As tensor.to(device, non_blocking=True). The simulator refuses pageable memory."""
        strides = tuple(stride // array.itemsize for stride in array.strides)
        tensor, address = self.allocate(array.shape, strides, array.dtype.name)
        pointers = c_void_p(address), c_void_p(array.ctypes.data)
        stream = c_void_p(self.current_stream())
        self.call("cuMemcpyHtoDAsync_v2", *pointers, c_size_t(array.nbytes), stream)
        return tensor

    def download(self, offset, size):
        self.call("cuCtxSynchronize")
        pointers = c_void_p(self._host), c_void_p(self._device + offset)
        self.call("cuMemcpyDtoH_v2", *pointers, c_size_t(size))
        return ctypes.string_at(self._host, size)


class DeviceTensor:
    def __init__(self, gpu, offset, shape, strides, dtype):
        self.gpu, self.offset, self.shape, self.dtype = gpu, offset, shape, dtype
        self.strides = tuple(stride * ITEM_SIZES[dtype] for stride in strides)
        self.nbytes = int(np.prod(shape)) * ITEM_SIZES[dtype]

    def tobytes(self):
        data = self.gpu.download(self.offset, self.nbytes)
        return np.ndarray(self.shape, f"V{ITEM_SIZES[self.dtype]}", data, 0, self.strides).tobytes()


_gpu_numbered = functools.cache(Gpu)


def gpu(index=0):
    return _gpu_numbered(index)


gpu.current_index = lambda: Gpu.current
_stream.TorchCuda = gpu
_frameworks.CONVERTERS["torch"] = _frameworks.CONVERTERS["numpy"]


def use_folder(folder):
    _defaults["source"] = folder


def host_loader(**options):
    return feedd.Loader(**{**_defaults, **options})


def gpu_loader(**options):
    return host_loader(**{"device": "cuda", **options})


def pinned_loader(**options):
    return host_loader(pin_memory=True, **options)


def contents(value):
    """Equal for equal batches or tensors, wherever they are."""
    if isinstance(value, feedd.Batch):
        return value.names, [contents(part) for part in (*value, value.ids, value.valid)]
    if isinstance(value, list):
        return [row if isinstance(row, str | bytes) else contents(row) for row in value]
    return str(value.dtype), value.shape, value.strides, value.tobytes()


def same(given, expected):
    given, expected = list(given), list(expected)
    assert len(given) == len(expected) > 0, (len(given), len(expected))
    pairs = enumerate(zip(given, expected, strict=True))
    wrong = [index for index, (one, other) in pairs if contents(one) != contents(other)]
    assert not wrong, f"wrong bytes in batches {wrong}"


def is_pinned(address):
    kind = c_int()
    found = _driver().cuPointerGetAttribute(byref(kind), MEMORY_TYPE, c_void_p(address)) == 0
    return found and kind.value == HOST_MEMORY


def calls():
    """This process's, so far."""
    return (Path(os.environ["CUDA_SIM_DIR"]) / f"calls.{os.getpid()}").read_text().splitlines()


@contextlib.contextmanager
def failure(kind, pattern):
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), error
    else:
        raise AssertionError(f"no {kind.__name__} was raised")


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def in_thread(function):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function).result()


def pause(*words):
    print(*words, flush=True)
    sys.stdin.readline()
