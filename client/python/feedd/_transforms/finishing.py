"""Completes a Loader's batches, when its transforms hold Python callables."""

from __future__ import annotations

import dataclasses
import io
import logging
import os
from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

from .._devices import Device, jax_gpu
from .._folders import ImageFile, columns_of, has_classes, has_metadata, image_file_in
from ..batch import Batch, rebuilt
from ..errors import DataError, SpecError
from ..fields import Bytes, Field, Image, Int, Mask
from ..sources import Request
from .callables import as_left_by, fixes_size, keyed_draws, name_of, require, runnable, split
from .masks import masks_of
from .steps import MisplacedStepError, Translated, Translator, UnknownStepError, parts_of, to_steps

_T = TypeVar("_T")
_BITS_PER_SAMPLE, _PHOTOMETRIC, _ZERO_IS_WHITE = 258, 262, 0  # in a TIFF file


def _default_fields(path: bytes) -> dict[str, Field] | None:
    """The daemon's default fields, or None unless they are one image and an optional label."""
    columns = columns_of(path)
    if columns is None:
        if not os.path.isdir(path) or has_metadata(path):
            return None
        return {"image": Image()} | ({"label": Int()} if has_classes(path) else {})
    others = [name for name in columns if name != "label"]
    if len(others) != 1 or not columns[others[0]]:
        return None
    return {"image": Image(key=others[0])} | ({"label": Int()} if "label" in columns else {})


def _shared_by(sources: list[Request], ask: Callable[[bytes], _T]) -> _T | None:
    """`ask(path)`, if each source is a single path and all answers agree. Otherwise None."""
    first, *others = (ask(paths[0]) if len(paths) == 1 else None for paths, _ in sources)
    return first if all(other == first for other in others) else None


def _image_file(sources: list[Request], name: str, field: Image) -> ImageFile | None:
    """How Pillow can decode the field. Files take far less memory than uncropped photos."""
    key = field.key or name
    return _shared_by(sources, lambda path: image_file_in(path, key))


def _advise_if_misplaced(before: list[object], step: object) -> None:
    """Warns if the daemon could run the step at another place in the chain."""
    try:
        to_steps([before, step])
    except MisplacedStepError as advice:
        logging.getLogger("feedd").warning("%s. Until then it runs in Python", advice)
    except UnknownStepError:
        pass


def _to_8_bits(image: Any, choice: str | None, index: int) -> Any:
    """Reduces sample `index`'s newly opened image to 8 bits, ready for convert("RGB")."""
    if choice == "clip" or not (image.mode in ("I", "F") or image.mode.startswith("I;16")):
        return image
    # Pillow widens a 16-bit PGM to mode I.
    can_scale = image.mode.startswith("I;16") or (image.mode, image.format) == ("I", "PPM")
    if choice == "scale" and can_scale:
        return _scaled(image)
    scaling = 'feedd.Image(to_8_bits="scale") to keep the top 8 bits, ' if can_scale else ""
    raise SpecError(
        f"sample {index} has mode {image.mode}, and an Image has 8 bits. In fields=, pass {scaling}"
        'feedd.Image(to_8_bits="clip") to cut values off as Pillow does, '
        "or feedd.Array() for the values"
    )


def _scaled(image: Any) -> Any:
    """As the daemon scales: rounded in a PGM, and otherwise the top 8 bits."""
    tags = getattr(image, "tag_v2", {})
    (bits,) = tags.get(_BITS_PER_SAMPLE, (16,))
    if image.format == "PPM":
        return image.point(lambda level: level / 257 + 0.5).convert("L")
    scaled = image.convert("I").point(lambda level: level / 2 ** (bits - 8)).convert("L")
    if tags.get(_PHOTOMETRIC) == _ZERO_IS_WHITE:
        return scaled.point(lambda level: 255 - level)
    return scaled


def _as_tensor(image: Any) -> Any:
    torch, numpy = import_module("torch"), import_module("numpy")
    if hasattr(image, "getbands"):  # Pillow's
        return torch.from_numpy(numpy.atleast_3d(numpy.array(image))).permute(2, 0, 1)
    return image.as_subclass(torch.Tensor) if torch.is_tensor(image) else image


def _collate(samples: list[Any]) -> Any:
    """As default_collate does in the trainer. In a worker, that would stack into /dev/shm."""
    torch, stock = import_module("torch"), import_module("torch.utils.data._utils.collate")
    stacking = {torch.Tensor: lambda tensors, **_: torch.stack(tensors)}
    return stock.collate(samples, collate_fn_map=stock.default_collate_fn_map | stacking)


class _Column:
    """The Python steps of one Image field."""

    def __init__(
        self, field: Image, before: list[object], rest: list[object], file: ImageFile | None
    ):
        """With `file`, Pillow decodes. If the field is ragged, the results are not stacked."""
        self.is_ragged = bool(field.ragged)
        _advise_if_misplaced(before, rest[0])
        self._field, self._before, self._file = field, before, file
        self._first = name_of(rest[0])
        self._steps = [*before, *rest] if file else rest
        self._runnable = [runnable(step) for step in self._steps]

    def _decode(self, file: ImageFile, data: bytes, index: int) -> Any:
        pillow = require("PIL.Image", self._steps[0])
        try:
            image = pillow.open(io.BytesIO(data))
            if file.mode not in (None, image.mode):
                image = image.convert(file.mode)
            image = _to_8_bits(image, self._field.to_8_bits, index)
            asked = self._field.exif_transpose
            if file.exif_transpose if asked is None else asked:
                image = require("PIL.ImageOps", self._steps[0]).exif_transpose(image)
            return image.convert("RGB")
        except OSError as error:
            raise DataError(f"Pillow cannot decode sample {index}: {error}") from None

    def _apply(self, image: Any) -> Any:
        for step in self._runnable:
            image = step(image)
        return _as_tensor(image)

    def __call__(self, rows: Any, ids: list[int]) -> Any:
        if self._file:
            images = map(partial(self._decode, self._file), rows, ids)
        else:
            images = map(as_left_by(self._before), rows)
        results = [*map(self._apply, images)]
        if self.is_ragged:
            return results
        try:
            return _collate(results)
        except (RuntimeError, TypeError) as error:
            raise SpecError(
                f"what {name_of(self._steps[-1])} gives does not make a batch: {error}"
            ) from None

    def describe(self) -> str:
        names = ", ".join(map(name_of, self._steps))
        decoding = ", and decodes too, for want of a crop before it" if self._file else ""
        return (
            f"the daemon cannot run the transform {self._first}, so Python runs {names}{decoding}"
        )


class Finishing:
    """Splits the transforms between the daemon and Python, and runs the Python steps.

    `transform`, `fields` and `ragged` are for the daemon, which may always give the Python steps
    images of several sizes. The object is false if there are no Python steps.
    """

    delivery: Delivery

    def __init__(
        self,
        transform: object,
        fields: Mapping[str, Field] | None,
        ragged: bool,
        sources: list[Request],
    ) -> None:
        translator = Translator(has_masks=bool(masks_of(sources, fields)))
        shared, rest = split(transform, translator)
        self.transform = Translated(translator.translate(shared))
        self.fields, self.ragged = fields, ragged
        self._columns: dict[str | int, _Column] = {}
        self.first: object = rest[0] if rest else None
        if fields is None and rest and not fixes_size(shared):
            fields = _shared_by(sources, _default_fields)
        if fields is None and rest and "paired" in sources[0].options:
            fields = {"image": Image(), "mask": Mask()}
        if fields is None and rest:
            self._columns[0] = _Column(Image(ragged=ragged), shared, rest, None)
            self.ragged = True
        elif isinstance(fields, Mapping):
            self._take_fields(fields, shared, rest, translator, sources)

    def _take_fields(
        self,
        fields: Mapping[str, Field],
        shared: list[object],
        rest: list[object],
        translator: Translator,
        sources: list[Request],
    ) -> None:
        spatial = [field for field in fields.values() if isinstance(field, Image | Mask)]
        if rest and (spatial[1:] or not all(isinstance(field, Image) for field in spatial)):
            raise SpecError(
                f"{name_of(rest[0])} runs in Python, where images and masks cannot share its "
                "draws: move it to the transform of each Image field"
            )
        self.fields = dict(fields)
        for name, field in fields.items():
            if not isinstance(field, Image):
                continue
            own, left = (
                ([], [*rest, *parts_of(field.transform)])
                if rest
                else split(field.transform, translator)
            )
            steps = Translated(translator.fork().translate(own))
            self.fields[name] = dataclasses.replace(field, transform=steps)
            if not left:
                continue
            self.first = self.first or left[0]
            is_alone = len(spatial) == 1
            may_decode = (is_alone or not shared) and not fixes_size(shared + own)
            file = _image_file(sources, name, field) if may_decode else None
            self.fields[name] = dataclasses.replace(field, transform=steps, ragged=True)
            if field.ragged is None:
                field = dataclasses.replace(field, ragged=self.ragged)
            self._columns[name] = _Column(field, shared + own, left, file)
            if file:
                self.fields[name], self.transform = Bytes(key=field.key), Translated([])

    def __bool__(self) -> bool:
        return bool(self._columns)

    def refuse(self, **options: object) -> None:
        require("torch", self.first)
        require("numpy", self.first)
        for option, is_set in options.items():
            if is_set:
                raise SpecError(
                    f"{option} cannot follow {name_of(self.first)}, which runs in Python: "
                    "leave one of them out"
                )

    def describe(self) -> str:
        return "; ".join(column.describe() for column in self._columns.values())

    def rows_of(self, batch: Batch) -> list[Any]:
        """The fields that have Python steps, as the daemon gave them."""
        return [batch[name] for name in self._columns]

    def run(self, rows: list[Any], ids: list[int], key: tuple[int, ...]) -> list[Any]:
        """Runs the steps on `rows_of` a batch, in any process. `key` seeds their random draws."""
        with keyed_draws(key):
            columns = zip(self._columns.values(), rows, strict=True)
            return [column(values, ids) for column, values in columns]

    def deliver(self, batch: Batch, results: list[Any]) -> Batch:
        """Puts what `run` gave into the batch, in the form that the user chose."""
        values, is_ragged = list(batch), [isinstance(value, list) for value in batch]
        for (name, column), result in zip(self._columns.items(), results, strict=True):
            index = name if isinstance(name, int) else batch.names.index(name)
            values[index], is_ragged[index] = result, column.is_ragged
        tree_map, delivery = import_module("torch.utils._pytree").tree_map, self.delivery
        values = [
            tree_map(delivery.of_row if has_rows else delivery, value)
            for value, has_rows in zip(values, is_ragged, strict=True)
        ]
        return rebuilt(batch, values, delivery(batch.ids), delivery(batch.valid))


@dataclasses.dataclass(frozen=True)
class Delivery:
    """Converts a host PyTorch tensor to the framework, device and layout that the user chose."""

    output: str
    device: Device
    channels_last: bool
    pin_memory: bool

    def of_row(self, value: Any) -> Any:
        is_image = require("torch", self).is_tensor(value) and value.ndim == 3
        return self(value[None])[0] if is_image and self.channels_last else self(value)

    def __call__(self, value: Any) -> Any:
        torch = require("torch", self)
        if not torch.is_tensor(value):
            return value
        if self.channels_last and value.ndim == 4:
            value = value.contiguous(memory_format=torch.channels_last)
            value = value.permute(0, 2, 3, 1) if self.output == "jax" else value
        if self.output == "torch":
            if self.device.is_cuda:
                return value.cuda(self.device.index, non_blocking=True)
            return value.pin_memory() if self.pin_memory and torch.cuda.is_available() else value
        if value.dtype == torch.bfloat16:
            array = value.view(torch.int16).numpy().view(require("ml_dtypes", self).bfloat16)
        else:
            array = value.numpy()
        if self.output == "numpy":
            return array
        jax = require("jax", self)
        gpu = jax_gpu(self.device.index or 0) if self.device.is_cuda else None
        return jax.device_put(array, gpu or jax.devices("cpu")[0])
