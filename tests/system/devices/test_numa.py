"""Discovery and placement, on made-up sysfs trees."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from daemons import feedctl, open_loader
from raw_client import RawClient
from sysfs_trees import add_node, two_socket_host

NODELESS_GPU = "0000:4e:00.0"


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("FEEDD_SYSFS_ROOT", str(tmp_path))
    return tmp_path


def topo():
    result = feedctl("topo", "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_a_two_socket_host_without_a_daemon(root, monkeypatch):
    two_socket_host(root)
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(root))
    found = topo()
    assert [node["cpus"] for node in found["nodes"]] == ["0-15,32-47", "16-31,48-63"]
    assert found["nodes"][1]["cores"] == [[core, core + 32] for core in range(16, 32)]
    assert [gpu["node"] for gpu in found["gpus"]] == [0, 0, 0, 0, 1, 1, 1, None]
    assert [gpu["link"]["below_max_width"] for gpu in found["gpus"]] == [i == 1 for i in range(8)]
    assert found["gpus"][6]["shares_switch_with"] == [NODELESS_GPU]
    text = feedctl("topo").stdout
    assert "1e:00.0: node 0, PCIe x8 (BELOW its x16) at 16 GT/s, switch 0000:1b:00.0" in text
    assert r"NVMe 0000:1f:00.0 (nvme0, Fast\x1b[2J): node 0" in text
    assert "no feedd daemon is running" in text


def test_a_kernel_without_numa_has_one_node(root):
    assert [node["id"] for node in topo()["nodes"]] == [0]


@pytest.mark.parametrize(
    ("bus_id", "cuda_node", "nvml_nodes", "node", "reason"),
    [
        ("00000000:3D:00.0", 1, 2, 2, "says sysfs"),
        ("0000:4E:00.0", 1, 8, 1, "says CUDA"),
        ("00000000:4E:00.0", -1, 8, 3, "says NVML"),
        (NODELESS_GPU, 99, 12, 1, "unknown, and the client was running there"),
        ("../0000:3d:00.0", -1, 8, 1, "unknown, and the client was running there"),
    ],
)
def test_a_gpus_node_among_clusters(
    root, start_daemon, folder, monkeypatch, bus_id, cuda_node, nvml_nodes, node, reason
):
    two_socket_host(root, clusters=2)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{os.environ['FEEDD_TEST_BUILD']}/tests/numa")
    monkeypatch.setenv("NVML_GPU", NODELESS_GPU)
    monkeypatch.setenv("NVML_NODES", str(nvml_nodes))
    with RawClient(start_daemon()) as client:
        gpu = {"uuid": bytes(16), "pci_bus_id": bus_id, "numa_node": cuda_node}
        client.open(folder, gpu=gpu, cpus=range(64), current_cpu=41)
        (stream,) = topo()["engines"][0]["streams"]
        assert stream["node"] == client.layout.placement.node == node
        assert stream["reason"].endswith(reason)


def test_nodes_without_memory_or_cpus_use_the_nearest(root, start_daemon, folder):
    add_node(root, 0, "0-4095", [10, 30, 20])
    add_node(root, 2, "4096", [30, 10, 15], gib=0)
    add_node(root, 10, "", [20, 15, 10])
    with RawClient(start_daemon()) as client:
        client.open(folder, cpus=[4096])
        (stream,) = topo()["engines"][0]["streams"]
        assert (stream["node"], stream["ring_node"], stream["workers_node"]) == (2, 10, 0)


def test_one_node_binds_nothing(root, start_daemon, folder):
    add_node(root, 0, "0-4095", [10, 20])
    add_node(root, 1, "", [20, 10])
    with RawClient(start_daemon()) as client:
        client.open(folder, cpus=[0])
        assert not client.layout.HasField("placement")


@pytest.mark.threads
@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one CPU")
@pytest.mark.parametrize("workers", [1, 2, 40])
def test_workers_follow_streams_that_come_and_go(root, start_daemon, folder, workers):
    cpus = sorted(os.sched_getaffinity(0))[:2]

    def load(cpu):
        os.sched_setaffinity(0, [cpu])
        with open_loader(folder, batch_size=25, prefetch=8) as loader:
            return np.concatenate([batch[0].copy() for _ in range(3) for batch in loader])

    with ThreadPoolExecutor(3) as pool:
        expected = pool.submit(load, cpus[0]).result()
        add_node(root, 0, cpus[0], [10, 20])
        add_node(root, 1, cpus[1], [20, 10])
        daemon = start_daemon("--workers", workers)
        for images in pool.map(load, [cpus[i // 2 % 2] for i in range(40)]):
            assert (images == expected).all()
    assert daemon.status()["engines"][0]["workers"] == workers
