"""Shows that another loader's batch is feedd.Loader's. A field is an array, or a list of them."""

from typing import Any

import numpy as np

# Of random work, whose values differ: how far a field's mean may be, as a share of its range.
RANDOM_TOLERANCE = 0.25


class WrongBatchError(Exception):
    pass


def _form(field: Any) -> str:
    if isinstance(field, list):
        return str([*map(_form, field)])
    return f"{field.dtype}{list(field.shape)}"


def _numbers(array: np.ndarray) -> np.ndarray:
    if array.dtype == np.uint16:  # the bits of bfloat16
        array = (array.astype(np.uint32) << 16).view(np.float32)
    return array.astype(np.float64 if array.itemsize == 8 else np.float32)


def _error(ours: np.ndarray, theirs: np.ndarray, is_random: bool) -> float:
    """The mean error of the worst row, or the error of the mean, as a share of the range."""
    ours, theirs = _numbers(ours), _numbers(theirs)
    differences = (ours - theirs).reshape(len(ours), -1)
    error = abs(differences.mean()) if is_random else abs(differences).mean(axis=1).max()
    return float(error / (np.ptp(ours) or 1))


def check_fields(ours: list[Any], theirs: list[Any], tolerance: float, is_random: bool) -> None:
    forms = [[*map(_form, fields)] for fields in (ours, theirs)]
    if forms[0] != forms[1]:
        raise WrongBatchError(f"it gives {forms[1]}, and feedd.Loader {forms[0]}")
    for number, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        if isinstance(our, list):  # whole images and stored bytes, which nothing rounds
            if not all(map(np.array_equal, our, their)):
                raise WrongBatchError(f"its field {number} is not feedd.Loader's")
            continue
        is_exact = our.ndim == 1  # labels and lengths
        allowed = 0 if is_exact else RANDOM_TOLERANCE if is_random else tolerance
        if not (error := _error(our, their, is_random and not is_exact)) <= allowed:
            raise WrongBatchError(f"its field {number} is {error:.3%} from feedd.Loader's")


def check_bytes(ours: list[Any], theirs: bytes) -> None:
    """C has feedd.Loader's seed, so even its random draws are the same."""
    arrays = (array for field in ours for array in (field if isinstance(field, list) else [field]))
    if b"".join(array.tobytes() for array in arrays) != theirs:
        raise WrongBatchError("its bytes are not feedd.Loader's")
