"""Shows that a script gets the same batch with feedd as without, given the same seeds."""

from typing import Any

import numpy as np

# As shares of the range of an image's values. One level is 0.4%, and colour steps enlarge an error.
MEAN_ERROR, LARGE_ERROR, SHARE_OF_LARGE_ERRORS = 0.004, 0.04, 0.001


class WrongBatchError(Exception):
    pass


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise WrongBatchError(f"it gives the wrong batch: {complaint}")


def _check_images(place: str, ours: np.ndarray, stock: np.ndarray) -> None:
    errors = abs(ours.astype(np.float32) - stock) / float(np.ptp(stock) or 1)
    for image in errors.reshape(-1, *errors.shape[-3:]):
        mean, large = image.mean(), np.mean(image > LARGE_ERROR)
        _require(mean < MEAN_ERROR, f"an image in {place} is {mean:.1%} from PyTorch's")
        _require(large < SHARE_OF_LARGE_ERRORS, f"{large:.1%} of an image in {place} is far off")


def check(ours: dict[str, Any], stock: dict[str, Any], is_exact: bool) -> None:
    """Of two results of `Trainer.show_parts`. Only images may differ, and only by rounding."""
    _require(list(ours) == list(stock), f"it has {list(ours)}, not {list(stock)}")
    for place, expected in stock.items():
        found = ours[place]
        if isinstance(expected, np.ndarray):
            forms = [f"{array.dtype}{list(array.shape)}" for array in (found, expected)]
            _require(forms[0] == forms[1], f"{place} is {forms[0]}, not {forms[1]}")
        if np.ndim(expected) >= 3 and not is_exact:
            _check_images(place, found, expected)
        else:
            _require(np.array_equal(found, expected), f"{place} differs from PyTorch's")
