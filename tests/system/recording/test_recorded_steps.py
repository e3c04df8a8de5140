"""Each call that is recorded stays lazy, and gives Pillow's pixels within its stated rounding."""

import io
import pickle
import random

import datasets
import numpy as np
import pytest
import timm.data
import torch
import transformers
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from recording import MEAN, STD, assert_alike, encoded, photo, recorded, write_assorted_images
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.io import decode_image, read_file
from torchvision.models import ResNet18_Weights
from torchvision.transforms import functional, v2

pytestmark = pytest.mark.both_builds

JPEG = encoded(photo(157, 118), quality=92)
TO_LEVELS = v1.Compose([v1.PILToTensor()])
NORMALIZE = v1.Compose([v1.ToTensor(), v1.Normalize(MEAN, STD)])
NORMAL_LEVEL = 1 / 255 / min(STD)


def seeded(function, data=JPEG, seed=0):
    def run():
        for seeder in (random.seed, np.random.seed, torch.manual_seed):
            seeder(seed)
        return function(Image.open(io.BytesIO(data)))

    return run


def assert_recorded(function, tolerance, data=JPEG, seeds=3):
    for seed in range(seeds):
        ours, counts = recorded(run := seeded(function, data, seed))
        assert (counts.images, counts.recorded, dict(counts.made_real)) == (1, 1, {})
        assert_alike(ours, run(), tolerance + 2e-6)


def affine(image, resample):
    matrix = [random.uniform(-0.3, 0.3) + unit for unit in (1, 0, 0, 0, 1, 0)]
    return image.transform((99, 120), Image.AFFINE, matrix, resample, fillcolor="olive")


EXACT = {
    "crop": lambda image: image.crop((3.4, 5, 90, 101)),
    "crop beyond the edges": lambda image: image.crop((-9, 100, 200, 130)),
    "crop wholly outside": lambda image: image.crop((300, 300, 320, 310)),
    **{f"transpose {n}": lambda image, n=n: image.transpose(n) for n in range(7)},
    "nearest resize": lambda image: image.resize((random.randint(9, 300), 77), Image.NEAREST),
    "nearest warp": lambda image: affine(image, Image.NEAREST),
    "nearest zoom": lambda image: image.transform((70, 50), Image.AFFINE, (1.7, 0, 3, 0, 0.6, -2)),
    "rotation": v1.RandomRotation(50, expand=True, fill=9),
    "border": lambda image: ImageOps.expand(image, (1, 2), "teal"),
    "reflected padding": v1.Pad([1, 2, 3, 4], padding_mode="reflect"),
    "v2 symmetric padding": v2.Pad(5, padding_mode="symmetric"),
    "grey": lambda image: image.convert("L"),
    "three greys": v2.Grayscale(3),
    "jitter": v1.ColorJitter(0.4, 0.4, 0.4, 0.2),
    "v2 jitter": v2.ColorJitter(0.4, 0.4, 0.4, 0.2),
    "sharpness": lambda image: ImageEnhance.Sharpness(image).enhance(1.7),
    "gamma": lambda image: functional.adjust_gamma(image, 0.7),
    "solarize": ImageOps.solarize,
    "autocontrast": ImageOps.autocontrast,
    "equalize": ImageOps.equalize,
    "Pillow's blur": lambda image: image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2))),
    "RandAugment": v1.RandAugment(4),
    "AutoAugment": v2.AutoAugment(),
}


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", EXACT)
def test_exact_calls(name, mode):
    data = encoded(photo(157, 118).convert(mode))
    assert_recorded(lambda image: TO_LEVELS(EXACT[name](image)), 0, data)


@pytest.mark.parametrize("resample", [1, 2, 3, 4, 5])
def test_resizing_with_each_filter(resample):
    def resize(image):
        image = image.transpose(0) if random.random() < 0.5 else image
        size = (random.choice([1, 59, 157, random.randint(2, 400)]), random.randint(1, 300))
        return TO_LEVELS(image.resize(size, resample))

    assert_recorded(resize, 2 if resample in (Image.BICUBIC, Image.LANCZOS) else 1, seeds=30)


@pytest.mark.parametrize(
    "call",
    [
        lambda image: affine(image, Image.BILINEAR),
        lambda image: affine(image, Image.BICUBIC),
        v1.GaussianBlur(9),
        v2.GaussianBlur((3, 23)),
    ],
)
def test_calls_within_one_level(call):
    assert_recorded(lambda image: TO_LEVELS(call(image)), 1)


def v2_chain(*steps):
    return v2.Compose([*steps, v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)])


RECIPES = {
    "v1": v1.Compose([v1.RandomResizedCrop(64), v1.RandomHorizontalFlip(), *NORMALIZE.transforms]),
    "v2": v2_chain(v2.RandomResizedCrop(64), v2.RandomHorizontalFlip(), v2.ToImage()),
    "v2 on tensors": v2_chain(v2.ToImage(), v2.RandomResizedCrop(64), v2.RandomHorizontalFlip()),
    "v2 bicubic on tensors": v2_chain(v2.ToImage(), v2.Resize((20, 150), Image.BICUBIC)),
    "v2 crop and resize": v2_chain(v2.ToImage(), v2.CenterCrop(70), v2.Resize(40)),
    "v2 resize and crop": v2_chain(v2.PILToTensor(), v2.Resize(70), v2.RandomCrop(40)),
    "bfloat16": v2.Compose([v2.ToImage(), v2.ToDtype(torch.bfloat16)]),
    "a model's preset": ResNet18_Weights.DEFAULT.transforms(),
    "ToTensor alone": v1.ToTensor(),
    "functions": lambda image: functional.convert_image_dtype(functional.pil_to_tensor(image)),
    "timm's evaluation": timm.data.create_transform(64),
    "timm's erasing": timm.data.create_transform(64, is_training=True, color_jitter=0, re_prob=1),
}


@pytest.mark.parametrize("name", RECIPES)
def test_recipes(name):
    assert_recorded(RECIPES[name], 2 * NORMAL_LEVEL)


def test_timms_arrays_for_its_prefetcher():
    assert_recorded(timm.data.create_transform(64, use_prefetcher=True), 2)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_normalising_in_16_bits_rounds_as_pytorch_does(dtype):
    steps = [v2.ToImage(), v2.ToDtype(dtype, scale=True), v2.Normalize(MEAN, STD)]
    run = seeded(v2.Compose(steps))
    assert_alike(recorded(run)[0], run())


def test_an_image_among_boxes_and_masks():
    steps = v2.Compose(
        [
            v2.RandomShortestSize([60, 90], 133),
            v2.RandomHorizontalFlip(),
            v2.ToImage(),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.SanitizeBoundingBoxes(),
            v2.ToPureTensor(),
        ]
    )

    def detect(image):
        boxes = tv_tensors.BoundingBoxes([[1.0, 2, 50, 60]], format="XYXY", canvas_size=(118, 157))
        masks = tv_tensors.Mask(torch.randint(0, 2, (1, 118, 157), dtype=torch.uint8))
        return steps(image, {"boxes": boxes, "masks": masks, "labels": torch.tensor([3])})

    assert_recorded(detect, 1 / 255)


@pytest.mark.parametrize("orientation", [1, 3, 6])
def test_hugging_faces_image_feature(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = {"bytes": encoded(photo(), exif=exif), "path": None}
    assert_recorded(lambda _: TO_LEVELS(datasets.Image(mode="RGB").decode_example(stored)), 0)


@pytest.mark.parametrize("mode", ["RGB", "L"])
@pytest.mark.parametrize("name", ["ViT", "CLIP", "Siglip"])
def test_hugging_faces_processors(name, mode):
    processor = getattr(transformers, f"{name}ImageProcessor")(do_convert_rgb=True)
    tall = encoded(photo(171, 555).convert(mode))
    tolerance = 2 / 255 / min(processor.image_std)
    for options in {"return_tensors": "pt"}, {}:
        assert_recorded(lambda image, o=options: dict(processor(image, **o)), tolerance, tall, 1)


@pytest.mark.parametrize("name", ["ConvNextImageProcessor", "ViTImageProcessorPil"])
def test_processors_with_other_steps_give_what_they_did(name):
    processor = getattr(transformers, name)()
    run = seeded(lambda image: processor([image, image], return_tensors="pt").pixel_values)
    assert_alike(recorded(run)[0], run(), 2 / 255 + 1e-6)


@pytest.mark.parametrize("mode", ["RGB", "UNCHANGED", "GRAY"])
def test_decode_image(tmp_path, mode):
    steps = v2_chain(v2.RandomResizedCrop(30), v2.RandomHorizontalFlip())

    def load(source):
        try:
            torch.manual_seed(0)
            return (levels := decode_image(source, mode)), levels.stride(), steps(levels)
        except RuntimeError as error:
            return str(error).splitlines()[0]

    paths = write_assorted_images(tmp_path)
    sources = [*paths, read_file(paths[0])]
    ours, counts = recorded(lambda: [*map(load, sources)])
    assert_alike(ours, [*map(load, sources)])
    assert (counts.images, counts.converted > 6) == ((0, False) if mode == "GRAY" else (5, True))


def test_several_views_of_one_image():
    crop = v1.Compose([v1.RandomResizedCrop(40), NORMALIZE])
    assert_recorded(lambda image: [crop(image) for _ in range(10)], NORMAL_LEVEL)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "GIF"])
def test_other_formats_are_recorded_from_their_first_resize(kind):
    assert_recorded(
        lambda image: RECIPES["v1"](image.convert("RGB")),
        NORMAL_LEVEL,
        encoded(photo(300, 300), kind),
    )


@pytest.mark.parametrize("mode", ["L", "P", "1", "I;16", "RGB"])
def test_masks_are_exact(mode):
    classes = np.random.default_rng(0).integers(0, 2, (90, 120), dtype="uint8") * 255
    data = encoded(Image.fromarray(classes).convert(mode), "PNG")
    resample = Image.NEAREST if mode == "RGB" else Image.BILINEAR
    run = seeded(lambda mask: v1.ToTensor()(mask.resize((70, 200), resample).rotate(9)), data)
    assert_alike(recorded(run)[0], run())


def test_small_arrays_are_converted_exactly_in_one_pass():
    steps = v1.Compose([v1.RandomCrop(32, padding=4), *NORMALIZE.transforms])
    run = seeded(lambda _: steps(Image.fromarray(np.array(photo(32, 32)))))
    ours, counts = recorded(run)
    assert counts.converted == 1
    assert_alike(ours, run())


def test_real_photos(data):
    for path in sorted(data.glob("imagenet-200/*/*"))[::5] + sorted(data.glob("jpeg/*/*.jp*g")):

        def load(path=path):
            try:
                return np.array(Image.open(path).convert("RGB"))
            except (OSError, Image.DecompressionBombError) as error:
                return str(error)

        assert_alike(recorded(load)[0], load())


def test_a_changed_setting_takes_effect_at_the_next_sample():
    steps = v1.Compose([v1.ToTensor(), normalize := v1.Normalize([0.5], [0.5])])

    def twice(image):
        normalize.mean = [0.5]
        first = steps(image)
        normalize.mean[0] = 0.25
        return first, steps(image)

    assert_recorded(twice, 0)


def test_patches_and_hooks_run(monkeypatch):
    hooked, replaced = v1.Normalize(0, 1), v2.Normalize([0], [1])
    hooked.register_forward_hook(lambda module, inputs, output: output.flip(1))
    replaced.forward = lambda tensor: tensor.flip(2)
    run = seeded(v1.Compose([v1.ToTensor(), hooked, replaced, v1.Normalize(0.5, 2)]))
    assert_alike(recorded(run)[0], run(), 1e-6)

    monkeypatch.setattr(functional, "normalize", lambda tensor, *_: tensor.roll(1, 2))
    monkeypatch.setattr(Image.Image, "crop", lambda image, box: image.rotate(30))
    run = seeded(v1.Compose([v1.CenterCrop(9), v1.ToTensor(), v1.Normalize(0.5, 2)]))
    assert_alike(recorded(run)[0], run(), 1e-6)


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
def test_torchscript_still_compiles_the_hooked_steps():
    recorded(seeded(NORMALIZE))
    steps = torch.nn.Sequential(
        v1.Pad([1]), v1.GaussianBlur(3, 1.0), v1.ColorJitter(hue=(0.1, 0.1))
    )
    assert torch.jit.script(decode_image)(torch.tensor([*JPEG], dtype=torch.uint8)).shape[0] == 3
    image = torch.rand(3, 8, 8)
    torch.testing.assert_close(torch.jit.script(steps)(image), steps(image))


def test_hooked_functions_still_pickle():
    recorded(seeded(NORMALIZE))
    assert pickle.loads(pickle.dumps(EXACT["equalize"])) is ImageOps.equalize


def test_the_call_that_needs_pixels_is_named():
    def line(function):
        return __file__, function.__code__.co_firstlineno

    for name, function in {
        "numpy.array": lambda image: np.array(image.crop((0, 0, 9, 9))),
        "Image.getpixel": lambda image: image.getpixel((0, 0)),
        "RandomPerspective.forward": lambda image: v1.RandomPerspective(p=1)(image),
    }.items():
        ((site, count),) = recorded(seeded(function))[1].made_real.items()
        assert (site, count) == ((name, *line(function)), 1)


def test_a_size_may_be_an_array():
    run = seeded(lambda image: image.copy().resize(np.array([50, 40])), encoded(photo(), "PNG"))
    assert_alike(recorded(run)[0], run())
