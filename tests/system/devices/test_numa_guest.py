"""Placement on a real kernel with two nodes. tests/numa/init sets up each scenario."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import guest
import pytest
from daemons import PROGRAM_SOURCES, program

pytestmark = pytest.mark.plain_build_only

NODE_CPUS = ["0-3", "4-7"]


def pages_by_node(numa_maps):
    pages = Counter()
    for node, count in re.findall(r" N(\d+)=(\d+)", "\n".join(numa_maps)):
        pages[int(node)] += int(count)
    return pages


class Scenario:
    def __init__(self, said):
        assert said["topo"], "the guest did not get this far"
        self.said = said
        self.topo = json.loads("".join(said["topo"]))
        (engine,) = self.topo["engines"]
        self.stream = engine["streams"][-1]
        self.pools = {pool["node"]: (pool["workers"], pool["cpus"]) for pool in engine["pools"]}
        self.ring_nodes = set(pages_by_node(said["ring"][-1:]))

    def threads(self, name):
        """How many threads of this name have each list of CPUs."""
        return Counter(line.split()[1] for line in self.said["threads"] if line.split()[0] == name)

    def scratch_nodes(self):
        """Where the heaps are that are large enough to have held an image."""
        # glibc aligns a thread's heap to 64 MiB. A stack may be as large, by one huge page.
        lines = [line for line in self.said["memory"] if int(line.split()[0], 16) % 2**26 == 0]
        heaps = (pages_by_node([line]).most_common(1)[0] for line in lines)
        return {node for node, pages in heaps if pages >= 60}

    def assert_works_on(self, node):
        assert (self.stream["workers_node"], self.stream["borrowed_rows"]) == (node, 0)
        assert self.scratch_nodes() == {node}, self.said["memory"]


@pytest.fixture(scope="module")
def said(tmp_path_factory):
    if "FEEDD_TEST_KERNEL" not in os.environ:
        pytest.skip("there is no guest kernel: run this through ./dev on x86-64 Debian or Ubuntu")
    directory = tmp_path_factory.mktemp("guest")
    launcher = directory / "without_syscalls"
    subprocess.run(["cc", "-o", launcher, PROGRAM_SOURCES / "without_syscalls.c"], check=True)
    client = Path(os.environ["FEEDD_TEST_BUILD"]) / "tests" / "numa" / "hold_stream"
    programs = [program("feedd"), program("feedctl"), client, launcher]
    return guest.boot(directory, os.environ["FEEDD_TEST_KERNEL"], programs)


def test_the_hardware_is_found(said):
    topo = Scenario(said["pinned0"]).topo
    assert [node["cpus"] for node in topo["nodes"]] == NODE_CPUS
    assert topo["nodes"][1]["cores"] == [[4, 5], [6, 7]]
    assert [(drive["address"], drive["node"]) for drive in topo["nvme"]] == [("0000:4b:00.0", 1)]


@pytest.mark.parametrize("node", [0, 1])
def test_a_pinned_client_is_served_on_its_node(said, node):
    scenario = Scenario(said[f"pinned{node}"])
    assert scenario.ring_nodes == {node}
    assert list(scenario.stream["ring_pages"]) == [str(node)]
    assert scenario.threads("feedd-work") == {"0-3": 4, "4-7": 4}
    assert scenario.threads("feedd-read") == {"0-3": 1, "4-7": 1}
    assert set(scenario.said["policies"]) == {"0-3 prefer:0", "4-7 prefer:1"}
    scenario.assert_works_on(node)


def test_an_unpinned_client_gets_the_workers_of_both_nodes(said):
    scenario = Scenario(said["unpinned"])
    assert scenario.ring_nodes == {scenario.stream["node"]}
    assert scenario.stream["borrowed_rows"] > 0


@pytest.mark.parametrize(("source", "node"), [("sysfs", 1), ("CUDA", 0)])
def test_the_gpus_node_comes_before_the_clients(said, source, node):
    scenario = Scenario(said[f"gpu_{source.lower()}"])
    assert scenario.stream["reason"] == f"its GPU is there, says {source}"
    assert scenario.ring_nodes == {node} == {scenario.stream["workers_node"]}
    assert f" prefer:{node} " in scenario.said["ring"][0]


def test_first_touch_serves_where_numa_calls_are_forbidden(said):
    scenario = Scenario(said["forbidden"])
    assert " default " in scenario.said["ring"][0] and scenario.ring_nodes == {1}
    assert scenario.said["client_cpus"][0].split()[-1] == "0"
    assert set(scenario.said["policies"]) == {"0-3 default", "4-7 default"}
    assert scenario.stream["ring_pages"] is None
    assert scenario.said["text"][-1].endswith("sampled pages: unknown")
    # Node 0 may lend its workers to this client, and then has scratch memory too.
    assert 1 in scenario.scratch_nodes(), scenario.said["memory"]


def test_a_cpuset_overrides_the_gpus_node(said):
    scenario = Scenario(said["cpuset"])
    assert scenario.stream["node"] == 1
    assert scenario.ring_nodes == {0} and list(scenario.stream["ring_pages"]) == ["0"]
    assert scenario.threads("feedd-work") == {"0-2": 3}
    scenario.assert_works_on(0)


def test_a_quota_is_shared_out_again_and_goes_to_whole_cores(said):
    one, two = Scenario(said["quota_one"]), Scenario(said["quota_two"])
    assert one.pools == {1: (2, "4,6")} and one.threads("feedd-work") == {"4,6": 2}
    assert two.pools == {0: (1, "0,2"), 1: (1, "4,6")}
    assert set(two.threads("feedd-work")) == set(two.threads("feedd-io")) == {"0,2", "4,6"}
    assert (one.ring_nodes, two.ring_nodes) == ({1}, {0})


def test_a_full_node_spills(said):
    assert said["full"]["hash"] == ["0" * 16]
    shared_mib = [int(line.split()[3]) // 1024 for line in said["full"]["shmem"]]
    assert sum(shared_mib) >= 180 and shared_mib[1] > 50, shared_mib


def test_placement_changes_no_byte_and_the_daemon_ends_cleanly(said):
    hashes = [line for name in said if name != "full" for line in said[name]["hash"]]
    assert len(hashes) == 9 and len(set(hashes)) == 1 and int(hashes[0], 16)
    assert [line for name in said for line in said[name]["exit"]] == ["0"] * 5
