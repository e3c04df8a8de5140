"""Lists, globs and brace patterns."""

import pytest
from braceexpand import braceexpand
from shards import keys, text_tar

import feedd


@pytest.mark.parametrize(
    "pattern",
    [
        "{0..2}",
        "s-{08..11}",
        "{3..1}",
        "{0..10}",
        "{0..010..5}",
        "{a..c}",
        "{b,a{1,2},}x",
        "{a,b}/{1..2}",
        "{one}",
    ],
)
def test_braces_expand_as_for_webdataset(tmp_path, pattern):
    names = list(braceexpand(pattern))
    for name in names:
        text_tar(tmp_path / f"{name}.tar", [name])
    assert keys(f"{tmp_path}/{pattern}.tar") == names


def test_globs_are_sorted_and_lists_are_not(tmp_path, monkeypatch):
    for name in ("b/2", "b/10", "a/1", "a/.hidden"):
        text_tar(tmp_path / f"{name}.tar", [name.replace(".", "")])
    (tmp_path / "c").mkdir()
    monkeypatch.chdir(tmp_path)
    assert keys("*/*.tar") == ["a/1", "b/10", "b/2"]
    assert keys("?/2.tar") == ["b/2"]
    assert keys(["b/[0-2].tar", tmp_path / "a/1.tar"]) == ["b/2", "a/1"]


def test_a_name_that_exists_is_no_pattern(tmp_path):
    text_tar(tmp_path / "set [1] {a,b}" / "x.tar", ["x"])
    assert keys(tmp_path / "set [1] {a,b}" / "*.tar") == ["x"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("{0..1}.tar", r"/1\.tar does not exist"),
        ("z*.tar", "matches no file"),
        ("**/0.tar", "write a . for each level"),
        ([], "at least one path"),
        ("pipe:cat 0.tar", "runs no commands"),
        ("ftp://host/0.tar", "download or mount it"),
    ],
)
def test_what_cannot_be_found_is_named(tmp_path, monkeypatch, source, message):
    text_tar(tmp_path / "0.tar", "a")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(feedd.SpecError, match=message):
        keys(source)
