"""What each release stored opens whole. stored_formats.py has the script that wrote the files."""

import json
from pathlib import Path

import pytest
from daemons import feedctl
from doctoring import streams
from loading import augmented, contents, load
from stored_formats import (
    BRIEF_TUNING,
    LOADERS,
    ORIGINAL_ROOT,
    run_feedctl,
    summary,
    write_datasets,
)

import feedd

STORED = Path(__file__).with_name("stored")
each_release = pytest.mark.parametrize("release", sorted(STORED.iterdir()), ids=lambda p: p.name)
plain = pytest.mark.plain_build_only


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_datasets(tmp_path_factory.mktemp("data"))


def stored_state(name, release="0.1.0"):
    return json.loads((STORED / release / "states" / f"{name}.json").read_text())


def relocated(path, root):
    """A copy of a stored file, whose paths lead to this run's datasets."""
    (copy := root / path.name).write_text(path.read_text().replace(ORIGINAL_ROOT, str(root)))
    return copy


@pytest.mark.parametrize("path", sorted(STORED.glob("*/states/*")), ids=lambda p: p.stem)
def test_a_state_goes_on_with_the_same_samples(path, root):
    stored = json.loads(path.read_text())
    with_state = LOADERS[path.stem](root)
    with_state.load_state_dict(stored["state"])
    assert [summary(with_state) for _ in stored["passes"]] == stored["passes"]


@pytest.mark.parametrize("name", ["split_folder", "split_marked", "split_mix", "mix_in_order"])
def test_the_first_order_lasts_through_later_states_and_a_recovery(name, root, start_daemon):
    daemon, stored = start_daemon(), stored_state(name)
    (first := LOADERS[name](root)).load_state_dict(stored["state"])
    (second := LOADERS[name](root)).load_state_dict(first.state_dict())
    assert len(second.dataset) == stored["state"]["samples"]
    daemon.expects_faults = True
    daemon.engine.kill()
    assert [summary(second) for _ in stored["passes"]] == stored["passes"]


def test_a_refused_state_leaves_the_loader_in_its_own_order(root):
    loader, twin = (LOADERS["split_folder"](root) for _ in range(2))
    state = loader.state_dict()
    with pytest.raises(feedd.SpecError, match="seed"):
        loader.load_state_dict(stored_state("split_folder")["state"] | {"seed": "8"})
    assert contents(loader) == (expected := contents(twin))
    loader.load_state_dict(stored_state("split_folder")["state"])
    loader.load_state_dict(state)
    assert contents(loader) == expected


def test_the_held_out_side_of_an_old_state_must_be_by_position_too(root):
    def paths(loader):
        return {path for batch in loader for path in batch["path"]}

    fields = {"path": feedd.Str()}
    train, held_out = feedd.split(root / "train", 4, 1)
    training, evaluation = load(train, shuffle=True, seed=7, fields=fields), load(held_out)
    assert len(evaluation) > 0
    training.load_state_dict(stored_state("split_folder")["state"] | {"position": 0})
    with pytest.raises(feedd.SpecError, match='by="position"'):
        list(evaluation)
    _, held_out = feedd.split(root / "train", 4, 1, by="position")
    trained, evaluated = paths(training), paths(load(held_out, fields=fields))
    assert (len(trained), len(evaluated), len(trained | evaluated)) == (34, 8, 42)


@plain
@each_release
@pytest.mark.parametrize("name", ["spec", "spec_tokens", "spec_drop_in"])
def test_a_spec_is_tuned_with_all_its_options(release, name, root, tmp_path):
    for listing in release.glob("*.csv"):
        relocated(listing, root)
    spec = relocated(release / f"{name}.json", root)
    setting = ("--workers", 1, "--prefetch", 2, "--warm-only", "--output", tmp_path / "tune.html")
    run_feedctl("tune", spec, *BRIEF_TUNING, *setting, "--accept", tmp_path / "baseline.json")
    accepted = json.loads((tmp_path / "baseline.json").read_text())
    assert accepted["spec"] == json.loads(spec.read_text())
    assert accepted["measured"]["samples_per_second"] > 0


@plain
@each_release
def test_a_baseline_is_compared_and_held_to(release, root, caplog):
    baseline = relocated(release / "baseline.json", root)
    stored = json.loads(baseline.read_text())
    # A busy machine may fall short of it, which exits with 1.
    found = json.loads(feedctl("tune", "--compare", baseline, "--json").stdout)
    assert found["setting"] == stored["setting"]
    assert found["baseline"].pop("runs") == pytest.approx(stored["measured"].pop("runs"))
    assert found["baseline"] == pytest.approx(stored["measured"])
    assert contents(augmented(root / "train", 4, baseline=baseline)) and not caplog.records
    assert contents(augmented(root / "train", 5, baseline=baseline))
    assert "42 samples in batches of 4" in caplog.text


@each_release
def test_a_doctor_report_is_judged_again(release):
    report = release / "doctor.json"
    assert run_feedctl("doctor", report) == (release / "doctor.txt").read_text()
    (stored,) = streams(json.loads(report.read_text()))
    (again,) = streams(json.loads(run_feedctl("doctor", "--json", report)))
    assert again.pop("stall_ratio") == pytest.approx(stored.pop("stall_ratio"))
    for key, value in stored.items():  # later releases may add members
        assert value.items() <= again[key].items() if type(value) is dict else value == again[key]
