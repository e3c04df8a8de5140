"""Turns the objects that mix a batch into the JSON step that the daemon checks and runs."""

from dataclasses import dataclass
from typing import Any

from ..errors import SpecError

_TIMM_ARGUMENTS = (
    "mixup_alpha",
    "cutmix_alpha",
    "cutmix_minmax",
    "switch_prob",
    "mode",
    "correct_lam",
    "label_smoothing",
    "num_classes",
    "multi_label",
)


@dataclass(kw_only=True)
class MixUp:
    """For `batch_transform`: blends each image and label with the one before it."""

    alpha: float = 1.0
    num_classes: int | None = None


@dataclass(kw_only=True)
class CutMix:
    """For `batch_transform`: pastes a box from the image before, and blends labels by its area."""

    alpha: float = 1.0
    num_classes: int | None = None


def _kind(value: object) -> str | None:
    """The class name of a known mixer, or None. Subclasses are unknown: they may do anything."""
    module, name = type(value).__module__, type(value).__name__
    if module == "timm.data.mixup":
        return name if name in ("Mixup", "FastCollateMixup") else None
    if module.startswith(("feedd.", "torchvision.transforms.")):
        return name if name in ("MixUp", "CutMix", "RandomChoice", "Compose") else None
    return None


def is_mixer(value: Any) -> bool:
    if _kind(value) in ("RandomChoice", "Compose"):
        return len(value.transforms) > 0 and all(map(is_mixer, value.transforms))
    return _kind(value) is not None


def _plain(value: Any) -> object:
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    return value.tolist() if hasattr(value, "tolist") else value


def _timm_step(mixer: Any) -> dict[str, object]:
    step = {key: _plain(getattr(mixer, key, None)) for key in _TIMM_ARGUMENTS}
    before_erasing = _kind(mixer) == "FastCollateMixup"
    return {
        "op": "TimmMixup",
        "prob": _plain(mixer.mix_prob),
        "before_erasing": before_erasing,
        **step,
    }


def _step(mixer: Any) -> dict[str, object]:
    kind = _kind(mixer)
    if kind in ("Mixup", "FastCollateMixup"):
        return _timm_step(mixer)
    if kind == "RandomChoice":
        return {"op": kind, "transforms": [*map(_step, mixer.transforms)], "p": _plain(mixer.p)}
    if kind not in ("MixUp", "CutMix"):
        name = getattr(mixer, "__name__", f"{type(mixer).__module__}.{type(mixer).__qualname__}")
        raise SpecError(
            f"unsupported batch_transform {name}: apply it in the training loop; the daemon runs "
            "MixUp, CutMix, a RandomChoice of those, and timm's Mixup and FastCollateMixup"
        )
    getter = getattr(mixer, "_labels_getter", None)
    if getter and getattr(getter, "__name__", "") != "_find_labels_default_heuristic":
        raise SpecError(f"{kind}: labels_getter is not supported: call the field 'label' instead")
    return {"op": kind, "alpha": _plain(mixer.alpha), "num_classes": _plain(mixer.num_classes)}


def _mixers(batch_transform: Any) -> list[Any]:
    if _kind(batch_transform) == "Compose":
        batch_transform = list(batch_transform.transforms)
    if isinstance(batch_transform, list | tuple):
        return [mixer for item in batch_transform for mixer in _mixers(item)]
    return [] if batch_transform is None else [batch_transform]


def to_batch_steps(batch_transform: object) -> list[dict[str, object]]:
    return [*map(_step, _mixers(batch_transform))]


class MixingSwitch:
    """Holds `mixup_enabled`, on timm's mixer if there is one, since timm's scripts set it there."""

    def __init__(self, batch_transform: object) -> None:
        mixer = _mixers(batch_transform)[0]
        self.mixup_enabled = True
        self._holder = mixer if hasattr(mixer, "mixup_enabled") else None

    @property
    def enabled(self) -> bool:
        return bool((self._holder or self).mixup_enabled)

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        (self._holder or self).mixup_enabled = bool(enabled)
