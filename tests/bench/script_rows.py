"""The scripts that are run with and without feedd. Their code is in loaders/scripts.py."""

from dataclasses import dataclass

from loaders import CPUS

FILE_BATCH = 64  # the largest batch of a script that reads files


@dataclass(frozen=True)
class Row:
    title: str
    script: str
    batch_size: int = FILE_BATCH
    pictures: str | None = "numbered"  # of SCRIPT_SETS
    workers: int = CPUS
    is_first_epoch: bool = False
    is_exact: bool = False  # nothing can be recorded, so nothing may be rounded differently
    packages: str | None = None  # in tests/requirements/peers/


ROWS = {
    "photos-first": Row("Pillow and pandas, first epoch", "photos", is_first_epoch=True),
    "photos": Row("Pillow and pandas, later epochs", "photos"),
    "hugging-face": Row("Hugging Face `with_transform`", "hugging_face"),
    "detection": Row("Detection, `multiscale`", "detection", 4, "coco"),
    "cifar": Row("CIFAR-10 in memory", "cifar", 128, None),
    "multi-crop": Row("DINO's multi-crop, 2 + 6 views", "multi_crop", 16),
    "png": Row("A folder of PNGs", "image_folder", pictures="png"),
    "pillow-numpy": Row("`np.array(image)`, then NumPy", "pillow_then_numpy"),
    "decode-image": Row("`decode_image` and v2", "decoded_by_torchvision"),
    "processor": Row("`ViTImageProcessor`", "processor"),
    "tensors": Row("`TensorDataset`", "tensors", 256, None, is_exact=True),
    "tensors-no-workers": Row(
        "`TensorDataset`, no workers", "tensors", 256, None, workers=0, is_exact=True
    ),
    "numpy": Row("NumPy rows", "numpy_rows", 256, None, is_exact=True),
    "opencv": Row("`cv2.imread`", "opencv", is_exact=True, packages="opencv"),
    "text": Row("Tokenised text, padded", "text", 32, None, is_exact=True),
}
