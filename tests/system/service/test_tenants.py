"""One daemon and several users: each gets what is theirs, and nothing of another's."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
import uuid
from pathlib import Path

import psutil
import pytest
from daemons import FOREIGN_ROOT, Daemon, feedctl, has_ended, wait_for, with_own_mounts
from users import Session, User, copy_programs, run_as_root

pytest_plugins = ["simulator"]

PROJECT, ADMINS = 61010, 61011
ROOT, ALICE, BOB, OPERATOR = User(0), User(61001), User(61002), User(61003, (ADMINS,))
BOB_IN_PROJECT = User(BOB.uid, (PROJECT,))
CONFIG = f"[daemon]\nworkers = 1\n[access]\nadmin_group = {ADMINS}\n"


@pytest.fixture(scope="module")
def site(folder):
    """A folder that all may enter: public datasets and Alice's, of 10 images each, and programs."""
    with tempfile.TemporaryDirectory(prefix="feedd-test-") as name:
        site = Path(name)
        site.chmod(0o755)
        copy_programs(site)
        for copy in ("public", "alice/images"):
            shutil.copytree(folder / "class0", site / copy)
        for name, mode in (("public.tar", "w"), ("alice/shard.tar.gz", "w:gz")):
            with tarfile.open(site / name, mode) as shard:
                for image in sorted((folder / "class0").iterdir()):
                    shard.add(image, image.name)
        ALICE.own(site / "alice", PROJECT)
        yield site


class Node(contextlib.ExitStack):
    def __init__(self, site, start_daemon, cache):
        super().__init__()
        self.site, self._start_daemon, self.cache = site, start_daemon, cache

    def start(self, config="", **options):
        self.daemon = self._start_daemon(
            "--cache-dir", self.cache, config=CONFIG + config, **options
        )
        self.daemon.directory.chmod(0o711)
        return self.daemon

    def log_in(self, user, mounts=None, **options):
        prefix = with_own_mounts(mounts) if mounts else ()
        return self.enter_context(Session(user, self.site, prefix=prefix, **options))


@pytest.fixture
def node(site, start_daemon):
    with Node(site, start_daemon, site / f"cache-{uuid.uuid4().hex}") as node:
        yield node


def process_status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.split() for key, _, value in (line.partition(":") for line in lines)}


def engine_of(session):
    (engine,) = session.status()["engines"]
    return engine["pid"]


@pytest.mark.plain_build_only
@pytest.mark.parametrize("user", [ROOT, BOB_IN_PROJECT])
def test_an_engine_is_its_client_with_no_privileges(node, site, user):
    node.start()
    session = node.log_in(user)
    assert session.count(site / "public") == 10
    pid = engine_of(session)
    for thread in os.listdir(f"/proc/{pid}/task"):
        status = process_status(thread)
        assert status["Uid"] == status["Gid"] == 4 * [str(user.uid)]
        assert set(map(int, status["Groups"])) - {0} == set(user.groups)
        assert all(
            int(status[f"Cap{kind}"][0], 16) == 0 for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")
        )
        assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    if user is ROOT:
        assert "Permission denied" in session.count(site / "alice" / "images")


@pytest.mark.plain_build_only
@pytest.mark.parametrize("io", ["", "[daemon]\nio = threads\n"])
def test_no_path_link_or_index_leads_to_anothers_files(node, site, io):
    node.start(io)
    secret = site / "alice"
    home = Path(tempfile.mkdtemp(dir=site))
    (home / "folder").symlink_to(secret / "images")
    (home / "shard.tar.gz").symlink_to(secret / "shard.tar.gz")
    (home / "files").mkdir()
    (home / "files" / "a.ppm").symlink_to(secret / "images" / "00.ppm")
    (home / "list.csv").write_text(f"image,label\n{secret}/images/00.ppm,1\n")
    # Its files can be listed and measured, so only the read can fail.
    listed = ALICE.own(shutil.copytree(site / "public", home.with_suffix(".listed")), PROJECT)
    listed.chmod(0o755)
    BOB.own(home)
    sources = {secret / "images": 10, secret / "shard.tar.gz": 10, listed: 10}
    sources |= {home / "folder": 10, home / "shard.tar.gz": 10, home / "files": 1}
    sources[home / "list.csv"] = 1

    # Each is first indexed and unpacked for someone who may read it, even with the same uid.
    alice, member, bob = (node.log_in(user) for user in (ALICE, BOB_IN_PROJECT, BOB))
    assert alice.count(secret / "images") == alice.count(secret / "shard.tar.gz") == 10
    assert {source: member.count(source) for source in sources} == sources
    for source in sources:
        assert "Permission denied" in bob.count(source), source
    assert bob.count(site / "public") == 10


@pytest.mark.plain_build_only
def test_caches_and_batches_are_out_of_reach(node, site):
    node.start()
    node.cache.mkdir(0o755)
    alice, bob = node.log_in(ALICE), node.log_in(BOB)
    assert alice.count(site / "alice" / "shard.tar.gz") == alice.count(site / "public.tar") == 10
    assert bob.count(site / "public.tar") == 10

    folders = {path.stat().st_uid: path for path in (node.cache / "tenants").iterdir()}
    hers, his = ({p.name for p in folders[user.uid].glob("*/indexes/*")} for user in (ALICE, BOB))
    assert his and his < hers
    (unpacked,) = folders[ALICE.uid].glob("*/shards/" + 16 * "?")
    engine = engine_of(alice)
    assert bob(f"os.access({str(node.cache)!r}, os.X_OK)") is True
    within = unpacked.relative_to(folders[ALICE.uid])
    places = [unpacked, f"/proc/{engine}/cwd/{within}", f"/proc/{engine}/mem"]
    for pid in (engine, alice.pid):
        maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
        ring = next(line.split()[0] for line in maps if " rw-s " in line)
        places.append(f"/proc/{pid}/map_files/{ring}")
    for place in places:
        open(place, "rb").close()
        assert "PermissionError" in bob(f"open({str(place)!r}, 'rb').name"), place
        assert "Error: " in bob.count(place), place
    # Nor may its own uid look into an engine, which may have other groups.
    assert "PermissionError" in alice(f"open('/proc/{engine}/mem', 'rb').name")


def test_users_see_their_own_and_only_operators_see_all_or_reload(node, site):
    daemon = node.start()
    daemon.expects_faults = True
    alice, bob, operator = (node.log_in(user) for user in (ALICE, BOB, OPERATOR))
    assert alice.count(site / "alice" / "images", name="hers") == 10
    assert bob.count(site / "public", name="his") == 10
    assert (alice.stream_names(), bob.stream_names()) == (["hers"], ["his"])
    assert "alice" not in str(bob.status()) + str(bob("feedctl('topo')"))
    assert bob.status()["budgets"]["streams"] == {"used": 1, "limit": 4096}
    assert operator.stream_names() == ["hers", "his"] and len(daemon.streams()) == 2
    assert operator.status()["budgets"]["streams"] == {"used": 2, "limit": 16384}
    for session, names in ((bob, ["his"]), (operator, ["hers", "his"])):
        samples = session("feedctl('metrics')")["feedd_stream_info"]["samples"]
        assert sorted(sample["labels"]["name"] for sample in samples) == names
    assert not re.search(f'hers|alice|"{ALICE.uid}"', json.dumps(bob("feedctl('metrics')")))

    assert "only root and the admin_group" in bob("feedctl('reload')")["error"]
    assert "reloaded" not in daemon.log
    assert operator("feedctl('reload')") == {"reloaded": True, "error": None}

    his_engine = engine_of(bob)
    os.kill(engine_of(alice), 9)
    wait_for(lambda: operator.status()["engine_failures"] == 1, "the failure to be counted")
    assert (alice.status()["engine_failures"], bob.status()["engine_failures"]) == (1, 0)
    assert bob("feedctl('health')")["healthy"] and engine_of(bob) == his_engine


def test_a_client_with_its_own_mounts_has_its_own_view_engine_and_cache(node, site, folder):
    node.start("[daemon]\nengine_idle_exit = 0.05\n")
    other = site / f"other-{uuid.uuid4().hex}"
    other.mkdir()
    shutil.copy(folder / "class1" / "10.ppm", other)
    host = node.log_in(OPERATOR)
    container = node.log_in(OPERATOR, f"mount --bind {other} {site}/public")
    assert host.count(site / "public", name="host") == 10
    assert container.count(site / "public", name="container") == 1
    assert len(list((node.cache / "tenants").iterdir())) == 2

    assert [engine["foreign_root"] for engine in host.status()["engines"]] == [False, True]
    assert container.stream_names() == ["container"] and container.status()["budgets"] == {}
    for session, count in ((host, 1), (container, 0)):
        assert len(session("feedctl('metrics')")["feedd_node_memory_bytes"]["samples"]) == count
    assert not container("feedctl('reload')")["reloaded"]

    engine = psutil.Process(engine_of(container))
    container("kept.pop().close()")
    wait_for(lambda: has_ended(engine), "the idle engine to exit")
    assert host.stream_names() == ["host"]


@pytest.mark.plain_build_only
def test_root_from_another_namespace_needs_leave_and_is_no_operator(node, site):
    daemon = node.start()
    host, container = node.log_in(ROOT), node.log_in(ROOT, "true")
    assert host.count(site / "public", name="host") == 10
    assert "allow_foreign_root" in container.count(site / "public")

    daemon.config.write_text(CONFIG + FOREIGN_ROOT)
    assert feedctl("reload").returncode == 0
    assert "client fault: refused uid 0" in daemon.log
    assert container.count(site / "public", name="container") == 10
    assert container.stream_names() == ["container"]
    assert not container("feedctl('reload')")["reloaded"]


@pytest.mark.plain_build_only
@pytest.mark.parametrize("blocked", [[], ["statx"]])
def test_a_past_containers_cache_is_removed_and_never_inherited(node, site, without, blocked):
    as_the_unit = [
        shutil.which("setpriv"),
        "--bounding-set",
        "-dac_override,-dac_read_search,-fowner",
    ]
    daemon = node.start(
        "[daemon]\nengine_idle_exit = 0.05\n", prefix=without(*blocked) + as_the_unit
    )
    running, past, later = (node.log_in(ALICE, "true") for _ in range(3))
    seen = set()

    def new_folder(session):
        assert session.count(site / "alice" / "shard.tar.gz") == 10
        found = set((node.cache / "tenants").glob("foreign-*")) - seen
        seen.update(found)
        return found

    def leave(session):
        session("kept.pop().close()")
        wait_for(lambda: len(daemon.status()["engines"]) == 1, "the engine to be let go")
        wait_for(lambda: len(psutil.Process(daemon.process.pid).children()) == 1, "its exit")

    kept, _ = new_folder(running), new_folder(past)
    leave(past)
    has_lasting_ids = not blocked and tuple(map(int, os.uname().release.split(".")[:2])) >= (6, 8)
    assert bool(new_folder(past)) != has_lasting_ids
    leave(past)
    kept |= new_folder(later)
    assert len(kept) == 2
    wait_for(lambda: set((node.cache / "tenants").iterdir()) == kept, "the sweep")


def go_rootless(session, user, uid_inside):
    """As `unshare --user` does. With no uid inside, the user looks like any stranger."""
    assert session("__import__('ctypes').CDLL(None).unshare(0x10000000)") == 0
    for name in ("uid_map", "gid_map") if uid_inside is not None else ():
        Path(f"/proc/{session.pid}/{name}").write_text(f"{uid_inside} {user.uid} 1")


@pytest.mark.plain_build_only
@pytest.mark.parametrize("uid_inside", [0, ALICE.uid, None])
def test_a_rootless_container_trusts_the_systems_place_alone(node, site, uid_inside):
    daemon = node.start()
    run = "mount -t tmpfs -o mode=755 none /run && mkdir /run/feedd"
    session = node.log_in(ALICE, f"{run} && mount --bind {daemon.directory} /run/feedd")
    go_rootless(session, ALICE, uid_inside)
    assert "someone outside this user namespace" in session.count(site / "public")
    session("os.environ.update(FEEDD_RUNTIME_DIR='/run/feedd')")
    daemon.directory.chmod(0o777)
    assert "someone outside this user namespace" in session.count(site / "public")
    daemon.directory.chmod(0o711)
    session("os.environ.pop('FEEDD_RUNTIME_DIR')")
    assert session.count(site / "alice" / "images") == 10
    assert process_status(daemon.engine.pid)["Uid"][0] == str(ALICE.uid)


@pytest.mark.plain_build_only
def test_a_user_at_their_budget_leaves_room_for_another(node, site):
    node.start("[user]\nstreams = 2\n[node]\nstreams = 3\n")
    alice, bob = node.log_in(ALICE), node.log_in(BOB)
    assert alice.count(site / "public") == alice.count(site / "public") == 10
    assert "this user has 2 streams" in alice.count(site / "public")
    assert bob.count(site / "public") == 10
    assert "this node has 3 streams" in bob.count(site / "public")
    alice.kill()
    wait_for(lambda: bob.count(site / "public") == 10, "her share to come back")


@pytest.mark.plain_build_only
def test_a_daemon_that_cannot_change_user_says_so(node, site):
    node.start(prefix=["setpriv", "--bounding-set", "-setuid"]).expects_faults = True
    assert "cannot become uid 61001" in node.log_in(ALICE).count(site / "public")


@pytest.mark.plain_build_only
def test_a_users_daemon_serves_nobody_else(node, site, monkeypatch):
    directory = ALICE.own(Path(tempfile.mkdtemp(dir=site)))
    directory.chmod(0o711)
    monkeypatch.setenv("FEEDD_TEST_PROGRAMS", str(site))
    monkeypatch.setenv("FEEDD_RUNTIME_DIR", str(directory))
    daemon = Daemon("--cache-dir", directory, directory=directory, **ALICE.options())
    node.callback(daemon.stop)
    assert node.log_in(ALICE).count(site / "alice" / "images") == 10
    assert len(daemon.streams()) == 1
    knock = subprocess.run(
        [site / "feedctl", "status"], capture_output=True, text=True, **BOB.options()
    )
    assert "serves uid 61001 only, not uid 61002" in knock.stderr


@pytest.mark.plain_build_only
@pytest.mark.skipif(Path("/run/feedd").exists(), reason="clients would use the system's daemon")
def test_roots_private_daemon_reads_what_root_may(node, site):
    environment = {**os.environ, "SLURM_JOB_ID": uuid.uuid4().hex, "FEEDD_RUNTIME_DIR": ""}
    session = node.log_in(ROOT, env=environment)
    assert session.count(site / "alice" / "images") == 10
    # Another copy of feedctl would find it only if no other test has a private daemon.
    status = session("subprocess.getoutput(feedd.__path__[0] + '/bin/feedctl status --json')")
    engine = psutil.Process(json.loads(status)["engines"][0]["pid"])
    node.callback(engine.parent().terminate)
    assert (
        int(process_status(engine.pid)["CapEff"][0], 16) & ~0b110 == 0
    )  # DAC_OVERRIDE, DAC_READ_SEARCH


@pytest.mark.plain_build_only
def test_a_confined_engine_of_another_user_fills_device_slots(machine, site):
    machine.directory = ALICE.own(Path(tempfile.mkdtemp(dir=site)))
    machine.folder = site / "public"
    libraries = Path(tempfile.mkdtemp(dir=site))
    for library in machine.plain_libraries.glob("libcuda*.so.*[0-9]"):
        shutil.copy(library, libraries)
    machine.libraries = machine.plain_libraries = ALICE.own(libraries)
    machine.start_daemon().directory.chmod(0o711)
    script = f"""
    os.setgroups([]), os.setgid({ALICE.uid}), os.setuid({ALICE.uid})
    same(gpu_loader(handoff="ipc"), host_loader())
    """
    machine.run(script)
    assert process_status(machine.daemon.engine.pid)["Uid"][0] == str(ALICE.uid)
    assert machine.gpus_used_by(machine.daemon.engine.pid) == [0]


@pytest.mark.plain_build_only
def test_the_default_budget_follows_the_daemons_cgroup(node, site):
    limit = "mount -t tmpfs none /sys/fs/cgroup && echo 400000 >/sys/fs/cgroup/memory.max"
    node.start(prefix=with_own_mounts(limit))
    assert "the budget is 0.3 MiB" in node.log_in(ALICE).count(site / "public")


run_as_root(globals())
