"""The manual's examples for Lightning, Accelerate and JAX, and a script that changes one import."""

import json
import os
import re
import runpy
import subprocess
import sys

import digits
import pytest
from daemons import SUPPORT
from torchvision.datasets import ImageFolder

import feedd.torch

pytestmark = pytest.mark.plain_build_only


@pytest.fixture(scope="module")
def runs(folder, shared_daemon, tmp_path_factory):
    output = tmp_path_factory.mktemp("runs")
    settings = {"FEEDD_RUNTIME_DIR": str(shared_daemon.directory), "GLOO_SOCKET_IFNAME": "lo"}
    result = subprocess.run(
        [sys.executable, SUPPORT / "train_in_frameworks.py", folder, output],
        env=os.environ | settings | {"CUDA_VISIBLE_DEVICES": ""},
        cwd=output,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return {"printed": result.stdout} | {
        path.stem: [*map(json.loads, path.read_text().splitlines())]
        for path in output.glob("*.jsonl")
    }


def labels_in(steps, epoch):
    return [label for step in steps if step[0] == epoch for label in step[1]]


EVERY_LABEL = [index // 10 for index in range(50)]


@pytest.mark.parametrize("run", ["whole", "loader"], ids=["DataLoader", "resumed Loader"])
def test_lightning_shards_once_and_sets_the_epoch(runs, run):
    epochs = [labels_in(runs[f"{run}-0"] + runs[f"{run}-1"], epoch) for epoch in range(3)]
    assert [sorted(labels) for labels in epochs] == [EVERY_LABEL] * 3
    assert epochs[0] != epochs[1] != epochs[2]


def test_lightning_resumes_inside_an_epoch(runs):
    for rank in 0, 1:
        whole, cut = runs[f"whole-{rank}"], runs[f"cut-{rank}"]
        assert cut[:8] == whole[:8]  # pixels too, to the end of the epoch that was cut
        assert [step[:2] for step in cut] == [step[:2] for step in whole]
    assert [sorted(labels_in(runs["alone-0"], epoch)) for epoch in range(3)] == [EVERY_LABEL] * 3


def test_accelerate_counts_each_image_once(runs):
    losses = dict(re.findall(r"epoch (\d): 50 images, loss ([\d.]+)", runs["printed"]))
    assert float(losses["2"]) < float(losses["1"]) < float(losses["0"])


@pytest.mark.parametrize("rank", [0, 1])
def test_accelerate_resumes_and_skips(runs, rank):
    ((rest, resumed, left_after_skipping),) = runs[f"accelerate-{rank}"]
    assert (len(rest), resumed, left_after_skipping) == (2, rest, 1)


@pytest.mark.parametrize("seedable", [False, True])
def test_accelerate_resumes_inside_a_later_epoch(folder, seedable):
    from accelerate import DataLoaderConfiguration
    from torch.utils.data import DistributedSampler

    from feedd.accelerate import Accelerator

    def prepare():
        dataset = ImageFolder(folder, feedd.transforms.CenterCrop(4))
        order = {"shuffle": True} if seedable else {"sampler": DistributedSampler(dataset, 1, 0)}
        config = DataLoaderConfiguration(
            use_stateful_dataloader=True, use_seedable_sampler=seedable
        )
        accelerator = Accelerator(cpu=True, dataloader_config=config)
        return accelerator.prepare(feedd.torch.DataLoader(dataset, 10, **order))

    def labels(batches):
        return [batch[1].tolist() for batch in batches]

    loader, resumed = prepare(), prepare()
    list(loader)
    batches = iter(loader)
    next(batches), next(batches)
    resumed.load_state_dict(loader.state_dict())
    rest = labels(batches)
    assert len(rest) == 3 and labels(resumed) == rest
    assert labels(resumed) == labels(loader)


def test_the_stock_accelerator_does_not_drop_feedd_silently(folder, caplog):
    from accelerate import Accelerator

    Accelerator(cpu=True).prepare(feedd.torch.DataLoader(ImageFolder(folder)))
    assert "import Accelerator from feedd.accelerate" in caplog.text


def test_versions_that_would_resume_wrongly_are_refused(folder, tmp_path, monkeypatch):
    import accelerate
    import lightning

    from feedd.accelerate import Accelerator

    monkeypatch.setattr(accelerate, "__version__", "0.34.0")
    with pytest.raises(feedd.SpecError, match=r"Accelerate 0\.34\.0"):
        Accelerator(cpu=True).prepare(feedd.torch.DataLoader(ImageFolder(folder)))

    monkeypatch.setattr(lightning, "__version__", "2.4.0")
    monkeypatch.setenv("PL_GLOBAL_SEED", "0")  # which the example sets
    train = runpy.run_path(SUPPORT.parents[2] / "docs/examples/train_lightning.py")["main"]
    train(folder, tmp_path, accelerator="cpu", max_steps=3)
    with pytest.raises(feedd.SpecError, match=r"Lightning 2\.4\.0.*install 2\.5 or later"):
        train(folder, tmp_path, accelerator="cpu")


def test_jax_example(folder, capsys):
    runpy.run_path(SUPPORT.parents[2] / "docs/examples/train_jax.py")["main"](folder)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[2] < losses[1] < losses[0]


def test_changing_the_import_keeps_the_accuracy(tmp_path, caplog):
    digits.save_images(tmp_path)
    stock, ours = digits.accuracies(tmp_path, seeds=[0], epochs=2)
    assert stock[0] > 0.75
    assert abs(ours[0] - stock[0]) < 0.05
    assert not caplog.records  # so the daemon ran every step
