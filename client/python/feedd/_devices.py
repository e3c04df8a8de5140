"""Where batches go, and the few calls into a framework that a GPU needs."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from ._frameworks import require
from .batch import Batch
from .errors import SpecError


@dataclass(frozen=True)
class Device:
    is_cuda: bool
    index: int | None  # None: whichever is current at first use


def parse_device(device: object) -> Device:
    text = f"cuda:{device}" if type(device) is int else str(device)
    match = re.fullmatch(r"(cpu|cuda)(?::([0-9]{1,4}))?", text)
    if not match:
        raise SpecError(f'device must be "cpu", "cuda" or such as "cuda:1", not {device!r}')
    is_cuda = match[1] == "cuda"
    return Device(is_cuda, int(match[2]) if is_cuda and match[2] else None)


class TorchCuda:
    """All that is specific to PyTorch on a GPU. libfeedd makes the copies and the fences."""

    def __init__(self, index: int) -> None:
        self._torch = require("torch", 'output="torch"')
        self._device = self._torch.device("cuda", index)

    @staticmethod
    def current_index() -> int | None:
        cuda = require("torch", 'output="torch"').cuda
        return int(cuda.current_device()) if cuda.is_available() else None

    def current_stream(self) -> int:
        return int(self._torch.cuda.current_stream(self._device).cuda_stream)

    def allocate(self, shape: tuple[int, ...], strides: tuple[int, ...], dtype: str) -> Any:
        """A tensor, and its address."""
        tensor = self._torch.empty_strided(
            shape, strides, dtype=getattr(self._torch, dtype), device=self._device
        )
        return tensor, tensor.data_ptr()


def jax_gpu(index: int) -> Any:
    try:
        return require("jax", 'output="jax"').local_devices(backend="gpu")[index]
    except (RuntimeError, IndexError) as error:
        raise SpecError(f"cannot put batches on a GPU: JAX has no cuda:{index} ({error})") from None


Normalization = tuple[tuple[float, ...], tuple[float, ...], str]  # gain, bias, dtype


def normalizing(
    normalizations: Iterable[Normalization | None], device: str
) -> Callable[[tuple[Any, ...]], Batch]:
    """Returns a Batch constructor that normalises uint8 images on `device` as the daemon would."""
    torch = require("torch", "normalize_on_device")

    def step(normalization: Normalization | None) -> Callable[[Any], Any]:
        if normalization is None:
            return lambda field: field
        gain, bias = (
            torch.tensor(values, dtype=torch.float32).view(3, 1, 1).to(device)
            for values in normalization[:2]
        )
        dtype = getattr(torch, normalization[2])

        def normalize(images: Any) -> Any:
            if isinstance(images, list):
                return [*map(normalize, images)]
            # Two operations, since a fused one would round differently.
            return images.mul(gain).add_(bias).to(dtype)

        return normalize

    steps = [step(normalization) for normalization in normalizations]
    return lambda fields: Batch(step(field) for step, field in zip(steps, fields, strict=True))
