"""Each folder includes only from the layers below it, as docs/architecture.md lists them."""

import graphlib
import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
INCLUDE_PATHS = [ROOT, ROOT / "daemon", ROOT / "include", ROOT / "client" / "feedctl"]
LAYER = re.compile(r"daemon/(\w+)/|client/(\w+)/|(\w+)/")

pytestmark = pytest.mark.plain_build_only

STAGES = {"order", "decode", "transform"}
BOTTOM = {"common", "proto", "base"}
MAY_USE = {
    "common": set(),
    "include": set(),
    "proto": {"common"},
    "base": {"common", "proto"},
    "host": BOTTOM,
    "order": {"common"},
    "decode": {"common", "base"},
    "transform": {"common", "base", "order"},
    "store": BOTTOM,
    "cache": {"common", "base", "host", "store"},
    "source": {"common", "base", "store", "cache", "order"},
    "field": BOTTOM | STAGES | {"store", "cache", "source"},
    "gpu": {"common", "base"},
    "metrics": {"common", "proto"},
    "engine": BOTTOM | STAGES | {"host", "store", "cache", "source", "field", "gpu"},
    "supervisor": BOTTOM | {"host", "store", "metrics"},
    "daemon": {"base", "engine", "supervisor"},  # main.c
    "fetcher": {"common", "proto"},
    "lib": {"common", "proto", "include"},
    "python": {"common", "include", "lib"},
    "feedctl": {"common", "proto", "include", "host", "metrics", "lib"},
}


def layer_of(path):
    return next(filter(None, LAYER.match(path).groups()))


@pytest.fixture(scope="module")
def includes():
    """Each (file, header) of the product, relative to the root."""
    pairs = []
    for folder in "common", "proto", "include", "host", "daemon", "fetcher", "client":
        for file in (ROOT / folder).rglob("*.[ch]"):
            for name in re.findall(r'^#include "(?!.*\.pb-c\.h)(.*)"', file.read_text(), re.M):
                found = (place / name for place in [file.parent, *INCLUDE_PATHS])
                header = next(path for path in found if path.exists()).resolve()
                pairs.append((str(file.relative_to(ROOT)), str(header.relative_to(ROOT))))
    assert len(pairs) > 1000
    return pairs


def test_the_layers_have_no_cycle():
    assert set(graphlib.TopologicalSorter(MAY_USE).static_order()) == set(MAY_USE)


def test_each_layer_uses_only_those_below(includes):
    def is_allowed(user, used):
        return used == user or used in MAY_USE[user]

    assert [pair for pair in includes if not is_allowed(*map(layer_of, pair))] == []


@pytest.mark.parametrize(
    ("user", "stated"),
    [
        ("feedctl", {"internal.h"}),
        ("python", {"fetcher.h", "look_ahead.h", "monitor.h", "renderer.h"}),
    ],
)
def test_clients_use_only_stated_internal_headers_of_the_library(includes, user, stated):
    layers = user, "lib"
    used = {header for file, header in includes if (layer_of(file), layer_of(header)) == layers}
    assert used == {f"client/lib/{name}" for name in stated}


def test_no_module_uses_itself_through_others(includes):
    """x.c and x.h are one module. A cycle raises a CycleError that lists its modules."""
    graph = defaultdict(set)
    for file, header in includes:
        user, used = Path(file).with_suffix(""), Path(header).with_suffix("")
        if user != used:
            graph[user].add(used)
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)
