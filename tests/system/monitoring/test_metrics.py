"""feedctl metrics, and what monitoring/ makes of them. test_metrics_endpoint.py has HTTP."""

import json
import os
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from daemons import count_samples, feedctl, open_loader, wait_for
from installs import ROOT
from raw_client import RawClient
from scraping import metrics, metrics_text, parse, promtool

RULES = ROOT / "monitoring" / "rules.yml"
DASHBOARD = ROOT / "monitoring" / "dashboard.json"


@pytest.fixture
def ranks(start_daemon, folder):
    """Three of one job, each after two passes of 4 steps."""
    start_daemon()
    loaders = [open_loader(folder, name="train", rank=rank, world_size=3) for rank in range(3)]
    assert sum(count_samples(loader) for loader in 2 * loaders) == 100
    return loaders


def values(samples, label):
    return {sample.labels[label]: sample.value for sample in samples}


def test_the_figures_are_the_loaders_own_and_promtool_accepts_them(ranks):
    text = metrics_text()
    found = parse(text)
    assert len({sample.labels["loader"] for sample in found["feedd_stream_info"]}) == 1
    assert [sample.value for sample in found["feedd_job_ranks"]] == [3]
    assert sum(sample.value for sample in found["feedd_trainer_samples_total"]) == 100
    for rank, loader in enumerate(ranks):
        own = {
            name: [sample for sample in samples if sample.labels.get("rank") == str(rank)]
            for name, samples in found.items()
        }
        stats = loader.stats()
        phases = {phase: stats[f"{phase}_seconds"] for phase in ("wait", "client", "step")}
        assert values(own["feedd_trainer_seconds_total"], "phase") == pytest.approx(phases)
        assert own["feedd_trainer_stall_ratio"][0].value == pytest.approx(stats["stall_ratio"])
        assert values(own["feedd_stream_stage_seconds_total"], "stage")["decode"] > 0
        for histogram in ("feedd_trainer_idle_wait_seconds", "feedd_trainer_ready_batches"):
            counts = [sample.value for sample in own[f"{histogram}_bucket"]]
            assert (
                counts == sorted(counts) and counts[-1] == own[f"{histogram}_count"][0].value == 8
            )

    series = [line.rpartition(" ")[0] for line in text.splitlines() if not line.startswith("#")]
    assert len(series) == len(set(series))
    families = json.loads(feedctl("metrics", "--json").stdout)
    assert sum(len(family["samples"]) for family in families.values()) == len(series)
    assert families["feedd_trainer_steps_total"]["samples"] == [
        {"name": sample.name, "labels": sample.labels, "value": 8}
        for sample in found["feedd_trainer_steps_total"]
    ]
    promtool("check", "metrics", input=text)


def test_hostile_names_stay_text(start_daemon, folder, tmp_path):
    daemon = start_daemon()
    name = 'x"} 1\nforged{a="\\n猫\x1b[2J\\'
    source = shutil.copytree(folder / "class0", tmp_path / os.fsdecode(b'",b="\n\xff'))
    with RawClient(daemon) as client:
        client.open(source, name=name)
        text = metrics_text()
        (as_json,) = json.loads(feedctl("metrics", "--json").stdout)["feedd_stream_info"]["samples"]
    found = parse(text)
    (stream,) = found["feedd_stream_info"]
    assert stream.labels == as_json["labels"]
    assert stream.labels["name"] == 'x"} 1\\x0aforged{a="\\n猫\\x1b[2J\\'
    assert stream.labels["source"].endswith('/",b="\\x0a\\xff')
    assert all(name.startswith("feedd_") for name in found)
    assert text.replace("\n", "").isprintable()
    promtool("check", "metrics", input=text)


@pytest.fixture
def set_gpus_busy(start_daemon, tmp_path):
    """Starts a daemon on tests/numa/nvml.c, whose GPUs are 70% busy."""

    def set_busy(text):
        (tmp_path / "next").write_text(text)
        (tmp_path / "next").rename(tmp_path / "busy")

    set_busy("70")
    nvml = {"LD_LIBRARY_PATH": f"{os.environ['FEEDD_TEST_BUILD']}/tests/numa"}
    start_daemon(env={**os.environ, **nvml, "NVML_BUSY": str(tmp_path / "busy")})
    return set_busy


def idle_shares():
    return values(metrics()["feedd_node_gpu_idle_ratio"], "gpu")


@pytest.mark.threads
def test_the_gpus_idle_share_on_a_stand_in_for_nvml(set_gpus_busy):
    assert wait_for(idle_shares, "a sample") == {"0000:4e:00.0": 0.3, "0000:50:00.0": 0.3}
    set_gpus_busy("100")
    wait_for(lambda: set(idle_shares().values()) == {0}, "the next sample", pause=0.05)


@pytest.mark.plain_build_only
def test_a_window_has_the_mean_of_a_gpus_readings(set_gpus_busy):
    set_gpus_busy("0")
    wait_for(lambda: set(idle_shares().values()) == {1}, "an idle GPU", pause=0.05)
    with ThreadPoolExecutor(1) as thread:
        window = thread.submit(feedctl, "top", "--json", "--seconds", 3)
        time.sleep(1.5)
        set_gpus_busy("100")
    assert 0 < json.loads(window.result().stdout)["node"]["gpus"][0]["idle_share"] < 1


@pytest.mark.plain_build_only
def test_a_hung_nvml_holds_nothing_up_and_its_last_figure_lapses(set_gpus_busy, folder):
    wait_for(idle_shares, "a sample")
    set_gpus_busy("")
    wait_for(lambda: not idle_shares(), "the figure to lapse", pause=0.2)
    assert count_samples(open_loader(folder)) == 50


def dashboard_queries():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel.get("targets", [])]


@pytest.mark.plain_build_only
def test_the_rules_the_dashboard_and_the_manual_name_only_what_exists(ranks, tmp_path):
    text = metrics_text()
    known = set(re.findall(r"^# TYPE (\S+)", text, re.MULTILINE)) | set(parse(text))
    known |= set(re.findall(r"record: (\S+)", RULES.read_text()))
    for path in (RULES, DASHBOARD, ROOT / "docs" / "metrics.md"):
        named = set(re.findall(r"(?:\w+:)?feedd_[\w:]*\w\b(?!\*)", path.read_text()))
        assert named and named <= known, path

    labels = {*re.findall(r'[{,](\w+)="', text), "instance", "alertname", "alertstate"}
    used = re.findall(r'(\w+)=~?\\"|{{(\w+)}}|by \(([^)]+)\)', DASHBOARD.read_text())
    assert set(re.findall(r"\w+", str(used))) <= labels

    queries = [re.sub(r"\$__\w+", "5m", query) for query in dashboard_queries()]
    rules = [{"record": f"panel{n}", "expr": query} for n, query in enumerate(queries)]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", RULES, tmp_path / "panels.yml")


def rising(per_minute):
    return f"0+{per_minute}x20"


def waiting(seconds, **labels):
    """A trainer that waits that much of each minute."""
    return [
        ("feedd_trainer_seconds_total", {"phase": "wait", **labels}, rising(seconds)),
        ("feedd_trainer_seconds_total", {"phase": "step", **labels}, rising(60 - seconds)),
    ]


# What differs from an idle node over 20 minutes, and how often each alert then fires.
HISTORIES = [
    ([], {}),
    (waiting(8), {}),
    (waiting(10), {"FeeddTrainerStalled": 3}),
    ([*waiting(30), ("feedd_trainer_gpu_busy_wait_seconds_total", {}, rising(29))], {}),
    ([("feedd_trainer_seconds_total", {"phase": "wait"}, rising(1))], {}),  # a short evaluation
    ([*waiting(1), *waiting(3, rank="1")], {}),
    ([*waiting(1), *waiting(6, rank="1")], {"FeeddStraggler": 1}),
    ([("feedd_stream_no_progress_seconds", {"rank": "2"}, rising(60))], {"FeeddStreamStuck": 1}),
    ([("feedd_stream_alert", {}, "1x20")], {"FeeddStreamAlert": 1}),
    ([("feedd_node_alert", {}, "1x20")], {"FeeddNodeAlert": 1}),
    ([("feedd_engine_failures_total", {}, "0x15 1x4")], {"FeeddEngineFailed": 1}),
    ([("feedd_engine_failures_total", {}, "0x5 1x14")], {}),
    ([("up", {}, "0x20")], {"FeeddDown": 1}),
]


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


@pytest.mark.plain_build_only
def test_each_rule_fires_when_it_should_and_only_then(ranks, tmp_path):
    """The series are a real daemon's, with each rank on a node of its own. Their values are not."""
    rules, found = RULES.read_text(), metrics()
    assert {alert for _, fired in HISTORIES for alert in fired} == set(
        re.findall(r"alert: (\w+)", rules)
    )
    series = [(each.name, each.labels) for name in found if name in rules for each in found[name]]
    series += [("up", {}), ("feedd_node_alert", {"kind": "swapping"})]
    series += [("feedd_stream_alert", {"rank": "0", "kind": "slow_waits"})]

    def history(changes):
        for name, labels in series:
            points = "1x20" if name == "up" else "0x20"
            for changed, among, new in changes:
                points = new if changed == name and among.items() <= labels.items() else points
            target = {"job": "feedd", "instance": f"node{labels.get('rank', 0)}"}
            yield {"series": selector(name, labels | target), "values": points}

    def case(changes, fired):
        firing = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "20m"}
        firing["exp_samples"] = [
            {"labels": selector("", {"alertname": name}), "value": n} for name, n in fired.items()
        ]
        return {"interval": "1m", "input_series": [*history(changes)], "promql_expr_test": [firing]}

    cases = {"rule_files": [str(RULES)], "tests": [case(*each) for each in HISTORIES]}
    (tmp_path / "cases.yml").write_text(json.dumps(cases))
    promtool("test", "rules", tmp_path / "cases.yml")
