"""Tars as people make them and as downloads leave them: members out of order, and zeros."""

import random
import subprocess
import tarfile

import pytest
from shards import TEXT, encoded, keys, samples, write_tar

import feedd

LABELLED = {**TEXT, "cls": feedd.Int()}


def tar_bytes(folder, members):
    return write_tar(folder / "scratch.tar", members, tarfile.USTAR_FORMAT).read_bytes()


def shard_of(folder, content):
    (folder / "a.tar").write_bytes(content)
    return folder / "a.tar"


def gnu_tar(folder, *arguments):
    subprocess.run(["tar", *arguments], cwd=folder, check=True)


def labelled(numbers, offset=0):
    return [
        (f"{n}.{field}", f"{prefix}{n + offset}".encode())
        for n in numbers
        for field, prefix in [("txt", "text "), ("cls", "")]
    ]


def expected(numbers, offset=0):
    return [(str(n), f"text {n + offset}", n + offset) for n in numbers]


def test_plain_tar_cf(tmp_path):
    (tmp_path / "d").mkdir()
    for name, content in labelled(range(40)):
        (tmp_path / "d" / name).write_bytes(content)
    gnu_tar(tmp_path, "-cf", "a.tar", "d")
    found = [
        (key.removeprefix("d/"), *rest) for key, *rest in samples(tmp_path / "a.tar", LABELLED)
    ]
    assert sorted(found) == sorted(expected(range(40)))


@pytest.mark.parametrize("seed", range(4))
def test_joined_archives_in_any_order_keep_their_own_samples(tmp_path, seed):
    rng, content, wanted = random.Random(seed), b"", []
    for offset in 0, 100, 200:
        members = labelled(range(rng.choice([1, 5, 30])), offset)
        rng.shuffle(members)
        content += tar_bytes(tmp_path, members)
        wanted += expected(dict.fromkeys(int(name[:-4]) for name, _ in members), offset)
    assert samples(shard_of(tmp_path, content), LABELLED) == wanted


def test_an_archive_for_each_field(tmp_path):
    members = labelled(range(3))
    content = tar_bytes(tmp_path, members[::2]) + tar_bytes(tmp_path, members[::-2])
    assert samples(shard_of(tmp_path, content), LABELLED) == expected(range(3))


def test_a_key_that_comes_twice_in_one_archive(tmp_path):
    members = labelled([0, 1]) + labelled([0], 100)
    shard = write_tar(tmp_path / "a.tar", members)
    assert samples(shard, LABELLED) == expected([0, 1]) + expected([0], 100)
    apart = [members[n] for n in (0, 2, 1, 3, 5)]
    with pytest.raises(feedd.DataError, match="sample '0' has the field 'cls' twice, and its"):
        samples(write_tar(tmp_path / "b.tar", apart), LABELLED)


def test_gif_and_audio_members_are_known_by_name(tmp_path):
    shard = write_tar(tmp_path / "a.tar", [("a.gif", b""), ("a.aiff", b""), ("a.txt", b"")])
    with pytest.raises(feedd.SpecError, match=r"gif \(Image\), aiff \(Audio\)"):
        samples(shard, None)


MEMBERS = [(f"{n}.txt", b"x" * 3000) for n in range(101)]
STRIDE = 7 * 512


def test_zeros_in_place_of_members(tmp_path):
    whole = tar_bytes(tmp_path, MEMBERS)
    inside = [1, 100, 700, 50 * STRIDE + 2000, 99 * STRIDE + 600, 100 * STRIDE + 3500]
    tails = [(start, len(whole)) for start in [*inside, *range(0, 96 * STRIDE, 19 * STRIDE)]]
    holes = [(a * STRIDE, b * STRIDE) for a, b in [(0, 1), (0, 20), (5, 6), (20, 40), (50, 100)]]
    for start, end in [*tails, *holes, (4096, 8192), (STRIDE + 600, 3 * STRIDE)]:
        shard = shard_of(tmp_path, whole[:start] + bytes(end - start) + whole[end:])
        with pytest.raises(feedd.DataError, match=r"a\.tar: "):
            keys(shard)


@pytest.mark.parametrize("codec", ["JPEG", "PNG"])
def test_a_last_image_may_be_padded_but_not_zeroed(tmp_path, codec):
    image, name = encoded(0, codec), f"a.{codec}"
    assert len(samples(write_tar(tmp_path / "a.tar", [(name, image + bytes(700))]), None)) == 1
    with pytest.raises(feedd.DataError, match=f"turns to zeros inside {name}"):
        samples(write_tar(tmp_path / "b.tar", [(name, image[:-100] + bytes(100))]), None)


def test_padding_is_no_damage(tmp_path):
    for name, content in [*MEMBERS[:3], ("2.bin", bytes(30_000))]:
        (tmp_path / name).write_bytes(content)
    joined = b""
    for factor in (factors := [1, 10, 20, 64, 126, 2048]):
        gnu_tar(tmp_path, f"-b{factor}", "-cf", f"{factor}.tar", "0.txt", "2.txt", "2.bin")
        assert keys(tmp_path / f"{factor}.tar") == ["0", "2"]
        joined += (tmp_path / f"{factor}.tar").read_bytes()
    assert keys(shard_of(tmp_path, joined)) == ["0", "2"] * len(factors)

    gnu_tar(tmp_path, "-cf", "b.tar", "1.txt")
    gnu_tar(tmp_path, "--concatenate", "-f", "20.tar", "b.tar")
    assert keys(tmp_path / "20.tar") == ["0", "2", "1"]
