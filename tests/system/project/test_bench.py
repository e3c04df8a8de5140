"""The benchmark runs, counts what it says it counts, and notices a loader that does less."""

import json
import os
import random
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

BENCH = Path(__file__).resolve().parents[2] / "bench"
ON_CARDS = ["cards", "--images=384"]

pytestmark = pytest.mark.plain_build_only


@pytest.fixture
def cards(bench_module, tmp_path):
    bench_module("checks").write_cards(tmp_path / "cards")
    return {int(path.parent.name): path for path in sorted(tmp_path.glob("cards/*/0.jpg"))}


def run_bench(directory, *flags):
    env = {"FEEDD_DEV_CACHE": str(directory), "PATH": f"{directory}:{os.environ['PATH']}"}
    command = [sys.executable, BENCH / "bench.py", *flags]
    result = subprocess.run(
        command, cwd=directory, env=os.environ | env, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_benchmark_reports_each_contender_or_why_not(cards, tmp_path):
    installer = tmp_path / "micromamba"
    installer.write_text("#!/bin/sh\necho no such package; exit 1\n")
    installer.chmod(0o755)
    small = [*ON_CARDS, "--sets=original", "--rounds=1", "--seconds=0.01"]
    outputs = ["--json=out.json", "--chart=out.svg"]
    printed = run_bench(tmp_path, "--contenders=feedd,decode_image,dali", *small, *outputs)
    assert printed.count("\nDataLoader, decode_image ") == 3

    results = json.loads((tmp_path / "out.json").read_text())
    assert results["left_out"]["dali"].endswith("no such package")
    cases = results["sets"]["original"]["cases"]
    assert list(cases) == ["first", "later", "evaluation"]
    assert cases["first"]["feedd"]["turns"][0]["samples"] == 64  # all that is left to see once
    for case in cases.values():
        assert list(case) == ["feedd", "decode_image"]
        assert all(cost > 0 for cost in case["feedd"]["per_image"].values())
        # No core is this fast, so more means that the daemon was not counted.
        assert all(entry["images_per_cpu_second"]["max"] < 50_000 for entry in case.values())
    assert len(ElementTree.parse(tmp_path / "out.svg").findall("{*}rect")) == 6


def test_benchmark_measures_memory_and_takes(cards, tmp_path):
    printed = run_bench(tmp_path, *ON_CARDS, "--overheads", "--contenders=feedd", "--takes=2")
    assert int(re.search(r"^feedd +(\d+)$", printed, re.MULTILINE)[1]) > 25  # three ready batches
    assert len(re.findall(r"^feedd, .*after a (step|sleep) ", printed, re.MULTILINE)) == 3


def test_remote_benchmark_counts_bytes_and_the_fetcher(cards, tmp_path):
    small = ["cards", "--images=256", "--megabytes=1", "--rounds=1", "--contenders=feedd-tar"]
    run_bench(tmp_path, "--remote", *small, "--json=out.json")
    results = json.loads((tmp_path / "out.json").read_text())
    (first,), (second,) = results["photos"]["turns"]["feedd-tar"]
    assert first["bytes"] == pytest.approx(results["photos"]["shard_bytes"], rel=0.05)
    assert 0 < first["fetcher_cpu_seconds"] < first["cpu_seconds"] and second["bytes"] == 0
    assert all(turn["bytes"] and turn["seconds"] > 0.03 for (turn,) in results["resumes"].values())


def test_node_benchmark_counts_reads_decodes_and_classes(cards, tmp_path):
    small = ["cards", "--images=64", "--megabytes=27", "--rounds=1", "--seconds=0.01"]
    parts = "--parts=slow-source,sweep,shuffles"
    printed = run_bench(tmp_path, "--node", parts, *small, "--json=out.json")
    assert re.search(r"^\| Four jobs +\| 1.00 +\| 1.00 +\|", printed, re.MULTILINE)

    results = json.loads((tmp_path / "out.json").read_text())

    def counts(part, figure):
        rows = results["parts"][part]["rows"].values()
        return [row[figure]["median"] for row in rows if figure in row]

    assert counts("slow-source", "source_reads")[:3] == [64] * 3  # each loader's first epoch
    assert counts("sweep", "read") == counts("sweep", "decoded") == [1] * 3
    if "shuffles" not in results["left_out"]:  # which needs a disk
        ideal, shuffled, *_, in_one_block = counts("shuffles", "classes")
        assert min(ideal, shuffled) > 40 > in_one_block >= 25  # a quarter of the 100 classes


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [("small crops", "crops cover"), ("no flips", "0% are flipped"), ("labels", "labels")],
)
def test_wrong_random_crops_are_noticed(bench_module, cards, fault, complaint):
    checks, random_box = bench_module("checks"), bench_module("loaders").random_box
    pictures, images, labels = [Image.open(path) for path in cards.values()], [], []
    random.seed(0)
    for index in range(64):
        left, top, across, down = random_box(*pictures[0].size)
        if fault == "small crops":
            across, down = 120, 120
        box = (left, top, left + across, top + down)
        image = np.asarray(pictures[index % 8].resize((224, 224), box=box))
        images.append(image[:, ::-1] if index % 2 and fault != "no flips" else image)
        labels.append(0 if fault == "labels" else index % 8)
    with pytest.raises(checks.WrongPicturesError, match=complaint):
        checks.check_random_crops(np.array(images), labels)


@pytest.mark.parametrize(
    ("box", "complaint"), [("centre_box", "hardly move"), ("random_box", "scale is wrong")]
)
def test_wrong_shifted_crops_are_noticed(bench_module, cards, box, complaint):
    checks, card, images = bench_module("checks"), Image.open(cards[0]), []
    for index in range(16):
        left, top, across, down = getattr(bench_module("loaders"), box)(*card.size)
        image = np.asarray(card.resize((224, 224), box=(left, top, left + across, top + down)))
        images.append(image[:, ::-1] if index % 2 else image)
    with pytest.raises(checks.WrongPicturesError, match=complaint):
        checks.check_shifted_crops(np.array(images), [0] * 16)


def test_the_full_cache_passes_the_check_of_shifted_crops(bench_module, cards, tmp_path):
    loaders, trainer = bench_module("loaders"), bench_module("trainer").Trainer()
    trainer.choose(bench_module("contenders").CACHE_CONTENDERS["feedd"].loader)
    trainer.open(loaders.Task(tmp_path / "cards", tmp_path, 32, loaders.Crop.SHIFTED), {})
    pixels, shapes, labels = zip(*(trainer.show() for _ in range(8)), strict=True)
    trainer.close()
    images = np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, *shapes[0][1:])
    bench_module("checks").check_shifted_crops(images, np.concatenate(labels))


def test_a_picture_squashed_and_not_cropped_is_noticed(bench_module, cards):
    checks, squashed = bench_module("checks"), Image.open(cards[0]).resize((224, 224))
    with pytest.raises(checks.WrongPicturesError, match="levels from Pillow's"):
        checks.check_centre_crops(np.array([squashed]), [0], cards)


@pytest.mark.parametrize("name", ["torchvision", "timm-default", "timm-randaugment"])
def test_recipes_pass_their_check_and_lesser_work_does_not(bench_module, cards, tmp_path, name):
    checks, trainer = bench_module("checks"), bench_module("trainer").Trainer()
    contender = bench_module("contenders").RECIPE_CONTENDERS[f"{name}-feedd"]
    task = bench_module("loaders").Task(tmp_path / "cards", tmp_path, 8)

    def shown(loader):
        trainer.choose(loader)
        trainer.open(task, {})
        pixels, shapes, labels = zip(*(trainer.show() for _ in range(12)), strict=True)
        trainer.close()
        images = np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, *shapes[0][1:])
        return images, np.concatenate(labels)

    checks.check_augmented(*shown(contender.loader), contender.mixes)
    with pytest.raises(checks.WrongPicturesError, match=r"0% of the labels|colours"):
        checks.check_augmented(*shown("pytorch.feedd_uint8"), contender.mixes)


def test_token_benchmark_reports_rates_ratios_and_costs(tmp_path):
    small = ["--shapes=4x64", "--megabytes=1", "--rounds=1", "--seconds=0.02", "--takes=2"]
    printed = run_bench(tmp_path, "--tokens", "--contenders=feedd,numpy", *small, "--json=out.json")
    assert printed.count("\nmemmap, one gather ") == printed.count("\nfeedd  ") == 3

    shape = json.loads((tmp_path / "out.json").read_text())["shapes"]["4x64"]
    ours, theirs = shape["contenders"].values()
    (turn,), (copying,) = ours["turns"], ours["memcpy_turns"]
    assert ours["batch_bytes"] == theirs["batch_bytes"] == 2 * 4 * 64 * 8
    assert turn["daemon_cpu_seconds"] > 0
    assert 0 < turn["trainer_cpu_seconds"] < turn["cpu_seconds"]
    speeds = [entry["million_tokens"]["per_second"]["median"] for entry in (ours, theirs)]
    assert speeds[0] == pytest.approx(turn["samples"] * 64 / turn["seconds"] / 1e6)
    assert theirs["feedd_lead"]["per_second"]["median"] == pytest.approx(speeds[0] / speeds[1])
    share = speeds[0] * 1e6 / (copying["samples"] * 64 / copying["seconds"])
    assert ours["share_of_memcpy"]["per_second"]["median"] == pytest.approx(share)


def test_table_benchmark_reports_leads(cards, tmp_path):
    small = [*ON_CARDS, "--megabytes=1", "--rounds=1", "--seconds=0.02", "--json=out.json"]
    printed = run_bench(tmp_path, "--tables", "--contenders=feedd-arrow,numpy", *small)
    assert "against memmap, array[rows]" in printed
    entries = json.loads((tmp_path / "out.json").read_text())["tables"][0]["contenders"]
    ours, theirs = (entries[name]["per_cpu_second"]["median"] for name in ("feedd-arrow", "numpy"))
    assert entries["feedd-arrow"]["leads"]["numpy"]["median"] == pytest.approx(ours / theirs)


def test_wrong_rows_are_noticed(bench_module, tmp_path):
    race, task = bench_module("table_race"), bench_module("loaders").RowTask(tmp_path, 100, 50)
    np.save(tmp_path / "x.npy", features := np.arange(200, dtype="f4").reshape(100, 2))
    labels = np.random.default_rng(0).permutation(100)[:50]

    def check(*arrays):
        race.check_rows([(a.tobytes(), a.dtype.name, a.shape, True) for a in arrays], task)

    check(features[labels], labels)
    for rows, complaint in (np.sort(labels), "in order"), (labels // 9, "repeats"):
        with pytest.raises(race.WrongRowsError, match=complaint):
            check(features[rows], rows)
    with pytest.raises(race.WrongRowsError, match="not those of its labels"):
        check(features[labels] + 1, labels)


@pytest.fixture
def token_task(bench_module, tmp_path):
    bench_module("token_corpus").write_corpus(tmp_path / "tokens.bin", 500_000)
    return bench_module("loaders").TokenTask(tmp_path / "tokens.bin", 32, 256)


@pytest.fixture
def token_batches(bench_module, token_task):
    def batches_of(name):
        trainer = bench_module("trainer").Trainer()
        trainer.choose(bench_module("contenders").TOKEN_CONTENDERS[name].loader)
        trainer.open(token_task, {})
        batches = bench_module("token_checks").collect(trainer.show_tensors, token_task)
        trainer.close()
        return batches

    return batches_of


def test_every_loader_of_tokens_passes_its_check(bench_module, token_task, token_batches):
    for name in bench_module("contenders").TOKEN_CONTENDERS:
        batches = token_batches(name)
        assert len(batches) == 8
        bench_module("token_checks").check(name, batches, token_task)


def test_wrong_tokens_are_noticed(bench_module, token_task, token_batches):
    checks, corpus = bench_module("token_checks"), np.fromfile(token_task.corpus, "<u2")
    windows, packed = token_batches("feedd"), token_batches("feedd-packed")
    in_order = [[corpus[first : first + 2**16].reshape(-1, 256) for first in (0, 1)]]
    rows = np.arange(33) * 256
    faults = [
        ("feedd", [[x, x] for x, _ in windows], "shifted by one"),
        ("feedd", [[x ^ 1, y ^ 1] for x, y in windows], "not in the corpus"),
        ("feedd", in_order, "nearly in order"),
        ("feedd", windows[:4] * 2, "they repeat"),
        ("feedd-mix", windows, "from the first source"),
        ("feedd-packed", [[x, y, p * 0, ends] for x, y, p, ends in packed], "positions"),
        ("feedd-packed", [[x, y, np.indices(x.shape)[1], rows] for x, y in windows], "another doc"),
    ]
    for name, batches, complaint in faults:
        with pytest.raises(checks.WrongTokensError, match=complaint):
            checks.check(name, batches, token_task)
    for dtype, is_contiguous, complaint in ("int32", True, "int32"), ("int64", False, "contiguous"):
        with pytest.raises(checks.WrongTokensError, match=complaint):
            checks.collect([(b"", dtype, (32, 256), is_contiguous)].copy, token_task)


def test_a_script_with_feedd_is_checked_and_its_daemon_counted(bench_module, cards, tmp_path):
    """PyTorch's batch is made here, which spares a second process its imports."""
    folder = bench_module("pictures").make_set("numbered", tmp_path / "cards", 300, tmp_path)
    assert len({path.read_bytes() for path in folder.glob("*/*")}) == 300
    task = bench_module("loaders").ScriptTask("image_folder", 4, 1, folder, None)
    contender = bench_module("contenders").SCRIPT_CONTENDERS["feedd"]
    with bench_module("script_race").ScriptEntrant(contender, [sys.executable], []) as entrant:
        entrant.ask("choose", contender.loader)
        with entrant.loading(task):
            ours, turn = entrant.ask("show_parts"), entrant.turn(32, 60)
    scripts = bench_module("loaders.scripts")
    stock = dict(scripts.parts(next(scripts.stock(task))[1]))
    bench_module("script_checks").check(ours, stock, is_exact=False)

    slower = turn | {"cpu_seconds": 3 * turn["cpu_seconds"]}
    row = bench_module("script_rows").ROWS["photos"]
    figures = bench_module("script_report").summarise(row, {"stock": [slower], "feedd": [turn]})
    assert turn["samples"] == 32
    assert figures["gain_per_cpu_second"]["median"] == pytest.approx(3)
    assert figures["daemon_share"]["median"] > 0.02


def test_wrong_batches_of_a_script_are_noticed(bench_module, cards, tmp_path):
    checks, parts = bench_module("script_checks"), bench_module("loaders.scripts").parts
    task = bench_module("loaders").ScriptTask("image_folder", 4, 0, tmp_path / "cards", None)
    _, (images, labels) = next(bench_module("loaders.scripts").stock(task))
    stock, spotted = dict(parts([images, labels])), images.clone()
    spotted[-1, :, :10, :10] += 1
    checks.check(dict(parts([images + 0.005, labels])), stock, is_exact=False)
    faults = [
        ([images + 0.005, labels], True, "differs"),
        ([images.flip(3), labels], False, "from PyTorch's"),
        ([spotted, labels], False, "far off"),
        ([images, labels + 1], False, "differs"),
        ([images.half(), labels], False, "float16"),
        ((images, labels), False, "tuple"),
    ]
    for batch, is_exact, complaint in faults:
        with pytest.raises(checks.WrongBatchError, match=complaint):
            checks.check(dict(parts(batch)), stock, is_exact)


def test_another_checkout_runs_its_own_daemon_and_package(bench_module, tmp_path):
    contenders, stage = bench_module("contenders"), tmp_path / "build/main/stage"
    (tmp_path / "tests").symlink_to(BENCH.parent)
    (stage / "python").mkdir(parents=True)
    (stage / "python/feedd.py").write_text("__version__ = 'theirs'")
    (stage / "bin").mkdir()
    (stage / "bin/feedd").write_text("#!/bin/sh\necho their daemon >&2\n")
    (stage / "bin/feedd").chmod(0o755)
    _, other = contenders.entered(contenders.CONTENDERS, ["feedd", "pillow"], tmp_path).values()
    with bench_module("entrant").Entrant(other, [sys.executable], []) as entrant:
        assert entrant.ask("version", "feedd") == "theirs"
        with pytest.raises(RuntimeError, match="their daemon"), entrant.loading(None):
            pass


def test_token_start_up_script():
    small = ["--files=3", "--step=1000", "--documents=5000", "--rounds=1"]
    printed = subprocess.check_output([sys.executable, BENCH / "token_scale.py", *small], text=True)
    for row in "Fresh", "Resumed at step 1,000", "Indexing and packing", "Reopening":
        assert re.search(rf"^{row} +\d", printed, re.MULTILINE)
    assert 0 < float(re.search(r"Padding takes (.*)%", printed)[1]) < 1
