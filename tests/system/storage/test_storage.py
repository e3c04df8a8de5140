"""Reading files and sharing memory where the machine is less than friendly."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from daemons import (
    FOREIGN_ROOT,
    Trainer,
    count_samples,
    open_loader,
    program,
    ring_mappings,
    wait_for,
    with_own_mounts,
)
from PIL import Image

import feedd
from feedd import transforms


def epoch_of(folder):
    return np.concatenate([images for images, _ in open_loader(folder, shuffle=True)])


@pytest.mark.parametrize("blocked", [["io_uring_setup"], ["io_uring_setup", "openat2"]])
def test_threads_stand_in_for_a_blocked_io_uring(start_daemon, folder, without, blocked):
    expected = epoch_of(folder)
    daemon = start_daemon(prefix=without(*blocked))
    assert (epoch_of(folder) == expected).all()
    assert daemon.status()["engines"][0]["io"] == "threads"


@pytest.mark.plain_build_only
def test_without_openat2_a_client_with_other_mounts_is_refused(start_daemon, folder, without):
    start_daemon(prefix=without("io_uring_setup", "openat2"), config=FOREIGN_ROOT)
    script = f"""
    try:
        print(len(open_loader({str(folder)!r})))
    except feedd.Error as error:
        print(error)
    """
    with Trainer(script, prefix=with_own_mounts(f"mount -t tmpfs none {folder}")) as trainer:
        assert "needs openat2" in trainer.says()


def test_asking_for_a_blocked_io_uring_fails_at_once(without, tmp_path):
    command = [*without("io_uring_setup"), program("feedd"), "--io", "uring"]
    result = subprocess.run([*command, "--runtime-dir", tmp_path], capture_output=True, timeout=30)
    assert result.returncode == 1 and b"io_uring is not available" in result.stderr


@pytest.mark.parametrize(("size", "home"), [("64k", "memfd:"), ("64m", "/dev/shm/#")])
def test_the_ring_goes_to_a_memfd_where_dev_shm_is_small(start_daemon, folder, size, home):
    start_daemon(config=FOREIGN_ROOT)
    prefix = with_own_mounts(f"mount -t tmpfs -o size={size} none /dev/shm")
    script = f"loader = open_loader({str(folder)!r}); print(len(list(loader)))"
    with Trainer(script, prefix=prefix) as trainer:
        assert trainer.says() == "10"
        (ring,) = ring_mappings(trainer.pid)
        assert home in ring
        assert not os.listdir(f"/proc/{trainer.pid}/root/dev/shm")


@pytest.mark.plain_build_only
def test_a_dev_shm_that_fills_up_stops_no_stream_and_no_recovery(start_daemon, folder):
    expected = str(epoch_of(folder).sum())
    daemon = start_daemon(config=FOREIGN_ROOT)
    daemon.expects_faults = True
    script = f"""
        import contextlib
        loader = open_loader({str(folder)!r})
        with contextlib.suppress(OSError), open("/dev/shm/hog", "wb") as hog:
            hog.write(bytes(8 << 20))
        assert os.statvfs("/dev/shm").f_bavail == 0
        for _ in range(2):
            print(sum(int(each[0].sum()) for each in loader))
            sys.stdin.readline()
    """
    with Trainer(
        script, prefix=with_own_mounts("mount -t tmpfs -o size=4m none /dev/shm")
    ) as trainer:
        assert trainer.says() == expected and "/dev/shm" in ring_mappings(trainer.pid)[0]
        daemon.engine.kill()
        print(file=trainer.stdin, flush=True)
        assert trainer.says() == expected and "memfd:" in ring_mappings(trainer.pid)[0]


def test_paths_mean_what_they_mean_in_the_clients_mounts(start_daemon, folder, tmp_path):
    start_daemon(config=FOREIGN_ROOT)
    prefix = with_own_mounts(f"mount --bind {folder} {tmp_path}")
    script = f"os.chdir({str(tmp_path)!r}); print(len(list(open_loader('class1'))))"
    with Trainer(script, prefix=prefix) as trainer:
        assert trainer.says() == "2"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can change its root directory")
@pytest.mark.parametrize("flags", [[], ["--io", "threads"]])
def test_paths_stay_beneath_the_clients_root(start_daemon, folder, tmp_path, flags):
    start_daemon(*flags, directory=tmp_path / "run")
    shutil.copytree(folder / "class0", tmp_path / "store")
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "a.ppm").symlink_to("/store/00.ppm")
    (tmp_path / "links" / "b.ppm").symlink_to("../../../../store/01.ppm")
    script = f"""
        os.environ["FEEDD_RUNTIME_DIR"] = "/run"
        os.chroot({str(tmp_path)!r})
        os.chdir("/")
        print(len(next(iter(open_loader("/links")))[0]))
        for outside in ({str(folder)!r}, "../../../../../..{folder}"):
            try:
                open_loader(outside)
            except feedd.SpecError:
                print("refused")
    """
    with Trainer(script) as trainer:
        trainer.stdin.close()
        assert trainer.stdout.read().split() == ["2", "refused", "refused"]


@pytest.mark.parametrize("flags", [[], ["--io", "threads"]])
@pytest.mark.parametrize(
    ("impostor", "complaint"),
    [
        ("a FIFO", "not a regular file"),
        ("/dev/zero", "not a regular file"),
        ("/proc/self/status", "not a regular file"),
        ("/proc/self/root{folder}/class0/09.ppm", "cannot open"),
    ],
)
def test_only_real_files_are_read(start_daemon, folder, tmp_path, flags, impostor, complaint):
    if flags:
        start_daemon(*flags)
    source = shutil.copytree(folder / "class0", tmp_path / "images")
    loader = open_loader(source, batch_size=1, prefetch=1, on_error="skip")
    last = source / "09.ppm"
    last.unlink()
    if impostor == "a FIFO":
        os.mkfifo(last)
    else:
        last.symlink_to(impostor.format(folder=folder))
    with pytest.raises(feedd.DataError, match=complaint) as caught:
        count_samples(loader)
    assert caught.value.path == str(last)


@pytest.mark.plain_build_only
def test_a_huge_image_holds_up_no_other_stream(start_daemon, folder, tmp_path):
    daemon = start_daemon("--workers", 2)
    Image.new("1", (13000, 13000)).save(tmp_path / "huge.png")
    os.truncate(tmp_path / "huge.png", 130 << 20)
    quick = open_loader(folder)
    resize = transforms.Resize((2000, 2000), interpolation="bicubic")
    slow = open_loader(tmp_path, batch_size=1, prefetch=1, transform=resize)
    wait_for(lambda: daemon.engine.memory_info().rss > 130 << 20, "the huge file to be read")
    assert count_samples(quick) == 50
    assert slow.stats()["ready_batches"] == 0
    wait_for(lambda: slow.stats()["ready_batches"], "the huge image")


def test_files_that_are_not_all_in_the_page_cache_give_the_same_bytes(tmp_path):
    """Workers copy cached files themselves, and must hand the others to the reader."""
    pixels = np.random.default_rng(0).integers(0, 256, (12, 100, 100, 3), np.uint8)
    for number, image in enumerate(pixels):
        Image.fromarray(image).save(path := tmp_path / f"{number:02}.ppm")
        with path.open() as file:
            os.fsync(file)
    for first_uncached_byte in (0, 16384):
        with open_loader(tmp_path, batch_size=12, prefetch=1, sampler=range(12)) as loader:
            for path in sorted(tmp_path.iterdir())[5:]:
                with path.open() as file:
                    os.posix_fadvise(file.fileno(), first_uncached_byte, 0, os.POSIX_FADV_DONTNEED)
            ((images,),) = loader
            assert np.array_equal(images, pixels.transpose(0, 3, 1, 2))
