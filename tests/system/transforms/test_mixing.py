"""batch_transform, against torchvision and timm. Their parameters are read off feedd's batches."""

import numpy as np
import pytest
import torch
from loading import digest, load
from members import npy, write_tar
from PIL import Image
from scipy.stats import ks_2samp
from shards import encoded
from timm.data import mixup as timm_mixup
from timm.data.mixup import FastCollateMixup, Mixup
from torchvision.transforms import v2

import feedd
from feedd import transforms as T

pytest_plugins = ["simulator"]

CLASSES = 13
NORMALIZE = T.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
FLOATS = [T.ToTensor(), NORMALIZE]
EITHER = v2.RandomChoice([v2.MixUp(alpha=2), v2.CutMix(alpha=2)])


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    """One image in each class. They span several of the mixer's tiles, and no whole vector."""
    root = tmp_path_factory.mktemp("noise")
    for label in range(CLASSES):
        (root / f"{label:02}").mkdir()
        pixels = np.random.default_rng(label).integers(0, 256, (105, 107, 3), np.uint8)
        Image.fromarray(pixels).save(root / f"{label:02}" / "image.ppm")
    return root


def tensors(source, batch_size=6, **options):
    return load(source, batch_size, **{"output": "torch", "shuffle": True, **options})


def with_and_without(source, mixer, batch_size=6, epochs=1, **options):
    mixed = tensors(source, batch_size, batch_transform=mixer, **options)
    plain = tensors(source, batch_size, **options)
    return [pair for _ in range(epochs) for pair in zip(mixed, plain, strict=True)]


def box_of(mixed, plain):
    """Around what has changed in one image: left, top, right, bottom."""
    ys, xs = np.nonzero(np.asarray(mixed != plain).any(0))
    return (xs.min(), ys.min(), xs.max() + 1, ys.max() + 1) if len(xs) else (0, 0, 0, 0)


def is_cut(mixed, plain, partner):
    return bool(((mixed == plain) | (mixed == partner)).all())


def as_torchvision(mixed, plain, rows=None):
    """What torchvision makes of the first rows of `plain`, given the draws that `mixed` shows."""
    images, labels = plain[0][:rows].float(), plain[1][:rows]
    share, first = mixed[1][0, labels[0]].item(), mixed[0][0].float()
    step = (v2.CutMix if is_cut(first, images[0], images[-1]) else v2.MixUp)(num_classes=CLASSES)
    left, top, right, bottom = box = box_of(first, images[0])
    uncut = 1 - (right - left) * (bottom - top) / images[0, 0].numel()
    params = {"lam": share, "box": box, "lam_adjusted": uncut}
    params |= {"labels": labels, "batch_size": len(labels)}
    return step.transform(images, params), step.transform(labels, params)


def assert_close(ours, theirs, tolerance=1e-6):
    torch.testing.assert_close(ours.float(), theirs.float(), rtol=0, atol=tolerance)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("dtype", "half_a_step"),
    [("uint8", 0.5001), ("float32", 1e-6), ("float16", 1e-3), ("bfloat16", 8e-3)],
)
def test_every_dtype_and_layout_matches_torchvision(noise, dtype, half_a_step, channels_last):
    transform = [] if dtype == "uint8" else [T.ToDtype(dtype, scale=True), NORMALIZE]
    options = {"transform": transform, "channels_last": channels_last}
    for mixer, tolerance in ((v2.MixUp(alpha=2), half_a_step), (T.CutMix(num_classes=CLASSES), 0)):
        for mixed, plain in with_and_without(noise, mixer, 5, **options):
            images, labels = as_torchvision(mixed, plain)
            assert (mixed[0].dtype, mixed[0].stride()) == (plain[0].dtype, plain[0].stride())
            assert mixed[1].dtype == torch.float32 and not torch.equal(mixed[0], plain[0])
            assert_close(mixed[0], images, tolerance)
            assert_close(mixed[1], labels, 1e-7)


@pytest.mark.parametrize(
    "options",
    [{"pad_last": True, "batch_size": 5}, {"batch_size": 6}, {"world_size": 3, "rank": 2}],
    ids=["padded", "one row", "one filler"],
)
def test_fillers_neither_give_nor_take(noise, options):
    options = {"batch_size": 2, "transform": FLOATS, **options}
    mixed, plain = with_and_without(noise, v2.MixUp(), **options)[-1]
    real = int(plain.valid.sum())
    assert real < 4 and torch.equal(mixed.valid, plain.valid)
    if real > 1:
        for ours, theirs in zip(mixed, as_torchvision(mixed, plain, real), strict=True):
            assert_close(ours[:real], theirs)
    alone = slice(real if real > 1 else 0, None)
    assert torch.equal(mixed[0][alone], plain[0][alone])
    assert torch.equal(mixed[1][alone], torch.eye(CLASSES)[plain[1][alone]])


def test_a_substitute_is_mixed_with_its_own_label(tmp_path):
    images = [b"damaged" if index == 2 else encoded(index) for index in range(CLASSES)]
    shard = write_tar(tmp_path / "a.tar", png=images, cls=[b"%d" % n for n in range(CLASSES)])
    options = {"on_error": "skip", "shuffle": False, "transform": FLOATS}
    mixed, plain = with_and_without(shard, T.MixUp(num_classes=CLASSES), 4, **options)[0]
    assert mixed.valid.tolist() == [True, True, False, True] and mixed.ids[2] != 2
    for ours, theirs in zip(mixed, as_torchvision(mixed, plain), strict=True):
        assert_close(ours, theirs)


def test_normalize_on_device_is_within_half_a_level(noise):
    late, early = (
        tensors(noise, batch_transform=EITHER, transform=FLOATS, normalize_on_device=flag)
        for flag in (True, False)
    )
    for ours, theirs in zip([*late, *late], [*early, *early], strict=True):
        assert_close(ours[0], theirs[0], 0.5001 / 255 / 0.224)
        assert torch.equal(ours[1], theirs[1])


def as_timm(mixer, mixed, plain, monkeypatch):
    """The same for timm, whose own draws are replaced."""
    images, labels = plain
    rows, least = len(labels), mixer.label_smoothing / CLASSES
    shares = (mixed[1][range(rows), labels].numpy() - least) / (1 - mixer.label_smoothing)
    shares[shares > 1 - 1e-6] = 1
    cuts = np.array([is_cut(mixed[0][i], images[i], images[-1 - i]) for i in range(rows)])
    cuts &= shares < 1
    drawn = {"batch": 1, "pair": rows // 2, "elem": rows}[mixer.mode]
    boxes = iter([box_of(mixed[0][i], images[i]) for i in range(drawn) if cuts[i]])

    def next_box(*_, **__):
        left, top, right, bottom = next(boxes)
        return top, bottom, left, right

    monkeypatch.setattr(timm_mixup, "rand_bbox", next_box)
    monkeypatch.setattr(mixer, "_params_per_batch", lambda: (float(shares[0]), cuts[0]))
    monkeypatch.setattr(mixer, "_params_per_elem", lambda n: (shares[:n].copy(), cuts[:n]))
    if isinstance(mixer, FastCollateMixup):
        return mixer(list(zip(images, labels.tolist(), strict=True)))
    return mixer(images.clone(), labels)


@pytest.mark.plain_build_only
@pytest.mark.parametrize("mode", ["batch", "pair", "elem"])
@pytest.mark.parametrize("kind", [Mixup, FastCollateMixup])
def test_each_mode_matches_timm(noise, kind, mode, monkeypatch):
    mixer = kind(2, 2, prob=0.8, mode=mode, num_classes=CLASSES)
    options = {"drop_last": True, "transform": FLOATS if kind is Mixup else None}
    for mixed, plain in with_and_without(noise, mixer, epochs=4, **options):
        images, labels = as_timm(mixer, mixed, plain, monkeypatch)
        # A share that is read back from a label may round a level the other way.
        assert_close(mixed[0], images, 2e-6 if kind is Mixup else 1)
        assert (mixed[0].float() - images).abs().mean() < 1e-3
        assert_close(mixed[1], labels)
        weights = {round(weight, 5) for weight in mixed[1][range(6), plain[1]].tolist()}
        assert len(weights) <= {"batch": 1, "pair": 3, "elem": 6}[mode]


def test_the_middle_row_of_an_odd_batch_is_its_own_partner(noise):
    mixed, plain = with_and_without(noise, Mixup(2, label_smoothing=0, num_classes=CLASSES), 5)[0]
    assert [torch.equal(*rows) for rows in zip(mixed[0], plain[0], strict=True)] == [0, 0, 1, 0, 0]
    assert mixed[1][2, plain[1][2]] == 1


def test_only_timms_collate_function_mixes_before_erasing(noise):
    options = {"transform": [*FLOATS, T.RandomErasing(p=1, value=9)]}
    early = with_and_without(noise, FastCollateMixup(2, num_classes=CLASSES), **options)[0]
    late = with_and_without(noise, Mixup(2, num_classes=CLASSES), **options)[0]
    erased = early[1][0] == 9
    assert erased.any() and torch.equal(early[0][0] == 9, erased)
    untouched = ~(erased | erased.flip(0))
    assert torch.equal(early[0][0][untouched], late[0][0][untouched])
    assert (late[0][0][erased & ~erased.flip(0)] < 9).all()


def test_labels_may_be_dense(tmp_path):
    dense = np.eye(4, dtype=np.float32) + np.eye(4, k=1, dtype=np.float32)
    shard = write_tar(tmp_path / "a.tar", png=[*map(encoded, range(4))], npy=[*map(npy, dense)])
    fields = {"image": feedd.Image(key="png"), "label": feedd.Array(key="npy")}
    mixer = Mixup(multi_label=True, num_classes=4)
    labels = tensors(shard, 4, fields=fields, shuffle=False, batch_transform=mixer).peek()[1]
    share = (labels[0, 0].item() - 0.05) / 0.9
    assert_close(labels, timm_mixup.mixup_target(torch.tensor(dense), 4, share, 0.1, True))


DRAWS, HEIGHT, WIDTH = 1000, 9, 14


def summary(images, labels, plain):
    """Row 0's own weight, and the edges of what has changed in it."""
    return labels[0, 0], *box_of(images[0], plain[0])


@pytest.mark.plain_build_only
@pytest.mark.parametrize(
    "mixer",
    [
        v2.RandomChoice([v2.MixUp(alpha=0.2, num_classes=2), v2.CutMix(num_classes=2)], [1, 2]),
        Mixup(3, 0.5, prob=0.8, switch_prob=0.7, num_classes=2),
        Mixup(0, 1, correct_lam=False, mode="elem", num_classes=2),
        Mixup(0, cutmix_minmax=(0.2, 0.8), mode="pair", num_classes=2),
    ],
    ids=["torchvision", "timm", "uncorrected", "minmax"],
)
def test_draws_follow_the_librarys_distribution(tmp_path, mixer):
    for label in range(2):
        (tmp_path / str(label)).mkdir()
        Image.new("L", (WIDTH, HEIGHT), 255 * label).save(tmp_path / str(label) / "a.pgm")
    plain = tensors(tmp_path, 2, shuffle=False, transform=T.ToTensor()).peek()
    options = {"transform": T.ToTensor(), "epoch_size": 2 * DRAWS, "prefetch": 16}
    loader = load(tmp_path, 2, batch_transform=mixer, **options)
    ours = np.array([summary(*batch, plain[0].numpy()) for batch in loader])
    torch.manual_seed(0)
    np.random.seed(0)
    theirs = np.array([summary(*mixer(plain[0].clone(), plain[1]), plain[0]) for _ in range(DRAWS)])
    for one, other in zip(ours.T.round(5), theirs.T.round(5), strict=True):
        assert ks_2samp(one, other, method="asymp").pvalue > 1e-3


def test_mixing_is_switched_off_for_batches_already_made(noise):
    mixer = FastCollateMixup(2, num_classes=CLASSES)
    loader, twin = (tensors(noise, 4, drop_last=True, batch_transform=mixer) for _ in range(2))
    expected, plain = list(twin), list(tensors(noise, 4, drop_last=True))
    for batch, mixed, (images, labels) in zip(loader, expected, plain, strict=True):
        smoothed = timm_mixup.mixup_target(labels, CLASSES, 1, 0.1)
        assert torch.equal(batch[0], mixed[0] if loader.mixup_enabled else images)
        assert_close(batch[1], mixed[1] if loader.mixup_enabled else smoothed)
        loader.mixup_enabled = not loader.mixup_enabled
    assert not mixer.mixup_enabled
    assert next(iter(twin))[1].max() == pytest.approx(0.9 + 0.1 / CLASSES)
    assert not tensors(noise).mixup_enabled


def digests(batches):
    return [digest(b"".join(bytes(t.view(torch.uint8).numpy()) for t in b)) for b in batches]


def in_every_dtype(source, **options):
    fields = {"label": feedd.Int()}
    for dtype in ("uint8", "float32", "float16", "bfloat16"):
        fields[dtype] = feedd.Image(key="image", transform=T.ToDtype(dtype, scale=True))
    return tensors(source, 3, fields=fields, batch_transform=EITHER, **options)


@pytest.mark.threads
@pytest.mark.arm
def test_the_bytes_are_the_same_on_any_daemon_and_after_resume_and_recovery(noise, start_daemon):
    expected = digests(in_every_dtype(noise))
    assert digest("".join(expected).encode()) == "43a261e3bdf2b6a5"
    daemon = start_daemon("--simd", "scalar", "--workers", 3)
    daemon.expects_faults = True
    loader = in_every_dtype(noise, prefetch=1)
    batches = iter(loader)
    first = digests([next(batches)])
    resumed = in_every_dtype(noise)
    resumed.load_state_dict(loader.state_dict())
    daemon.engine.kill()
    assert first + digests(batches) == first + digests(resumed) == expected
    assert loader.stats()["recoveries"] == 1


@pytest.mark.plain_build_only
def test_a_gpu_gets_mixed_batches(machine, handoff):
    script = """
    options = {"batch_transform": feedd.transforms.MixUp(), "pad_last": True}
    batches = list(host_loader(**options))
    assert contents(batches[0][0]) != contents(host_loader().peek()[0])
    same(gpu_loader(handoff=HANDOFF, **options), batches)
    """
    machine.run(script, HANDOFF=handoff)


TWO_SIZES = {
    "a": feedd.Image(key="image"),
    "b": feedd.Image(key="image", transform=T.CenterCrop(8)),
    "label": feedd.Int(),
}


@pytest.mark.parametrize(
    ("mixer", "options", "message"),
    [
        (FastCollateMixup(mode="half"), {}, 'mode must be one of batch, pair, elem, not "half"'),
        (Mixup(0), {}, "set one of mixup_alpha"),
        (Mixup(multi_label=True), {}, "must be an Array of float32"),
        (T.MixUp(alpha=0), {}, "alpha must be above 0"),
        (T.MixUp(num_classes=3), {}, r"03/image\.ppm: its label is 3, but num_classes is 3"),
        (v2.MixUp(labels_getter=lambda batch: batch[1]), {}, "labels_getter is not supported"),
        ([T.MixUp(), T.CutMix()], {}, "for one of several, use RandomChoice"),
        (print, {}, "unsupported batch_transform print"),
        (None, {"transform": [T.ToTensor(), v2.CutMix()]}, "pass it as batch_transform="),
        (T.MixUp(), {"fields": {"image": feedd.Image()}}, "which field has the labels"),
        (T.MixUp(), {"fields": {"label": feedd.Int()}}, "no Image field to mix"),
        (T.CutMix(), {"fields": TWO_SIZES}, "'a' and 'b' differ in size"),
    ],
)
def test_mistakes_are_named(noise, mixer, options, message):
    with pytest.raises(feedd.SpecError, match=message):
        load(noise, batch_transform=mixer, **options).peek()
