"""Transform objects as JSON steps."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import torchvision.transforms as v1
from PIL import Image
from torchvision import tv_tensors
from torchvision.models import ResNet50_Weights
from torchvision.transforms import v2

import feedd
from feedd import transforms as own
from feedd._transforms.steps import to_steps

pytestmark = pytest.mark.filterwarnings("ignore:The transform `ToTensor")


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Resize", [[5, 7]]),
        ("Resize", [[5], Image.NEAREST, 9]),
        ("CenterCrop", [(5, 7)]),
        ("RandomCrop", [(5, 7)]),
        ("RandomCrop", [(5, 7), (1, 2, 3, 4), True, (9, 8, 7), "edge"]),
        ("RandomResizedCrop", [(5, 7)]),
        ("RandomResizedCrop", [(5, 7), (0.5, 0.6), (1, 2), v1.InterpolationMode.NEAREST_EXACT]),
        ("RandomHorizontalFlip", []),
        ("RandomVerticalFlip", [0.1]),
        ("ColorJitter", [(0.5, 1), (1, 2), (0, 3), (-0.1, 0.2)]),
        ("Grayscale", [3]),
        ("RandomGrayscale", []),
        ("GaussianBlur", [(3, 5)]),
        ("RandomSolarize", [100]),
        ("RandomPosterize", [3, 0.2]),
        ("RandomAdjustSharpness", [2]),
        ("RandomInvert", []),
        ("RandomAutocontrast", []),
        ("RandomEqualize", []),
        ("RandomErasing", [0.1, (0.1, 0.2), (1, 2), "random"]),
        ("RandomApply", [[v1.RandomInvert()]]),
        ("RandomChoice", [[v1.RandomInvert(), v2.RGB()], [0.25, 0.75]]),
        ("ToTensor", []),
        ("PILToTensor", []),
        ("ConvertImageDtype", [torch.bfloat16]),
        ("Normalize", [torch.tensor([0.5, 0.25, 0.0]), np.array([1.0, 2.0, 4.0])]),
    ],
)
def test_the_three_families_take_the_same_arguments(name, arguments):
    before = [own.ToImage()] if name == "ConvertImageDtype" else []
    chains = ([*before, getattr(family, name)(*arguments)] for family in (v1, v2, own))
    steps = [to_steps(chain)[len(before) :] for chain in chains]
    assert steps[0][0]["op"] == name
    assert steps[0] == steps[1] == steps[2] == json.loads(json.dumps(steps[0]))


def test_containers_flatten():
    inner = torch.nn.Sequential(v1.CenterCrop(1), torch.nn.Identity())
    chain = [v2.Compose([v1.Compose([inner]), v2.RGB()]), None, own.Compose([(v2.ToImage(),)])]
    assert [step["op"] for step in to_steps(chain)] == ["CenterCrop", "Identity", "RGB", "ToImage"]
    assert to_steps(None) == []


def test_a_preset_becomes_its_steps():
    resize, crop, convert, normalize = to_steps(ResNet50_Weights.IMAGENET1K_V2.transforms())
    assert (resize["size"], resize["interpolation"], crop["size"]) == ([232], "bilinear", [224])
    assert (convert["dtype"], normalize["mean"]) == ("float32", [0.485, 0.456, 0.406])


@pytest.mark.parametrize(
    "dtype",
    [
        "float16",
        torch.float16,
        np.float16,
        np.dtype("float16"),
        {tv_tensors.Image: torch.float16, "others": None},
    ],
)
def test_dtypes_go_by_name(dtype):
    assert to_steps(own.ToDtype(dtype)) == [{"op": "ToDtype", "dtype": "float16", "scale": False}]


class Sharper(v2.Resize):
    pass


class Resize:
    """Shares nothing but its name with torchvision's."""


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (v1.Compose([v1.ToTensor(), lambda image: image]), "<lambda>"),
        (v1.Lambda(abs), "Lambda"),
        (v2.ElasticTransform(), "ElasticTransform"),
        (v2.RandomApply([v2.ElasticTransform()]), "ElasticTransform"),
        (Sharper(8), "unsupported transform .*Sharper"),
        (Resize(), "unsupported transform"),
        (v2.ToImage, "pass an instance"),
        (v1.Resize(8, v1.InterpolationMode.LANCZOS), "Resize: interpolation 'lanczos'"),
        ([v2.ToImage(), v2.Resize(8, antialias=False)], "antialias=True"),
        ([v1.ToTensor(), v1.RandomResizedCrop(8, antialias=None)], "antialias=True"),
        (v2.Normalize([float("nan")], [1]), "Normalize: mean must be finite"),
        ([v2.ToImage(), v2.ToDtype({tv_tensors.Mask: torch.int64})], "no entry for images"),
        (own.CenterCrop(object()), "CenterCrop: size must be made of numbers"),
    ],
)
def test_refusals_name_the_step(transform, message):
    with pytest.raises(feedd.SpecError, match=message):
        to_steps(transform)


def test_antialias_is_free_where_torchvision_ignores_it():
    chain = [v2.Resize(8, antialias=False), v2.ToImage(), v2.Resize(8, "nearest", antialias=False)]
    assert len(to_steps(chain)) == 3


def test_own_transforms_pickle_and_need_no_torch():
    chain = own.Compose([own.Resize(8, own.InterpolationMode.BICUBIC), own.ToDtype("float16")])
    script = (
        "import json, pickle, sys; from feedd._transforms.steps import to_steps;"
        "print(json.dumps(to_steps(pickle.load(sys.stdin.buffer))));"
        "assert 'torch' not in sys.modules"
    )
    output = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(chain))
    assert json.loads(output) == to_steps(chain)
