"""Man pages, completions and debian/ against what they describe. tests/service installs them."""

import re
import subprocess

import pytest
from installs import ROOT

import feedd

pytestmark = pytest.mark.plain_build_only


def help_of(name):
    return subprocess.check_output([name, "--help"], text=True)


def flags_of(name):
    return set(re.findall(r"--[a-z][a-z-]*", help_of(name))) | {"--help", "--version"}


def verbs(name="feedctl"):
    return set(re.findall(r"^  ([a-z]\S*) ", help_of(name), re.MULTILINE))


def entries(page):
    """The words that a man page defines, under each heading."""
    text = (ROOT / "docs" / "man" / page).read_text().replace("\\-", "-")
    _, *parts = re.split(r"^\.S[HS] (.*)", text, flags=re.MULTILINE)
    words = [set(re.findall(r'\.T[PQ]\n\.B\w? "?(\S+)', body)) for body in parts[1::2]]
    return {heading: found for heading, found in zip(parts[::2], words, strict=True) if found}


def test_the_man_pages_have_every_flag_and_verb_and_no_other():
    assert entries("feedd.8")["OPTIONS"] == flags_of("feedd")
    assert entries("feedctl.1")["OPTIONS"] == flags_of("feedctl")
    assert entries("feedctl.1")["VERBS"] == verbs()
    assert entries("feedd-fetch.1")["OPTIONS"] == flags_of("feedd-fetch")
    assert entries("feedd-fetch.1")["VERBS"] == verbs("feedd-fetch")


def test_the_man_page_has_every_setting_and_no_other():
    sample = (ROOT / "systemd" / "feedd.conf").read_text()
    _, *parts = re.split(r"^(\[\w+\])$", sample, flags=re.MULTILINE)
    keys = [set(re.findall(r"^#?(\w+) =", body, re.MULTILINE)) for body in parts[1::2]]
    assert entries("feedd.conf.5") == dict(zip(parts[::2], keys, strict=True))


def complete(*words):
    """What bash offers for the last word. "<default>" and "<dirnames>" stand for files."""
    script = """
        compopt() { echo "<$2>"; }
        source "$0"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        _feedd "$1"
        echo "${COMPREPLY[@]}"
    """
    command = ["bash", "-c", script, ROOT / "client" / "completion" / "feedd.bash", *words]
    return set(subprocess.check_output(command, text=True).split())


def test_bash_completes_every_flag_and_verb():
    assert complete("feedd", "") == flags_of("feedd")
    assert complete("feedctl", "") == verbs()
    offered = set().union(*(complete("feedctl", verb, "-") for verb in verbs()))
    assert offered | {"--help", "--version"} == flags_of("feedctl")


@pytest.mark.parametrize(
    "line, offered",
    [
        ("feedctl --json he", "health"),
        ("feedctl inspect --c", "--check"),
        ("feedctl status --c", ""),
        ("feedctl status ", ""),
        ("feedctl inspect ", "<default>"),
        ("feedctl doctor ", "<default>"),
        ("feedctl index --o", "--output"),
        ("feedctl doctor --p", "--public"),
        ("feedctl preview --batch-size ", ""),
        ("feedctl tune --ro", "--roll-back"),
        ("feedctl status --ro", ""),
        ("feedctl tune --compare ", "<default>"),
        ("feedctl --runtime-dir ", "<dirnames>"),
        ("feedd --config =", "<default>"),
        ("feedd --simd = av", "avx2 avx512"),
    ],
)
def test_bash_completes_by_context(line, offered):
    assert complete(*line.split(" ")) == set(offered.split())


def test_the_package_has_the_projects_version_and_libraries():
    assert (ROOT / "debian" / "changelog").read_text().startswith(f"feedd ({feedd.__version__}) ")
    installed = re.search(r"^build_packages=\((.*?)\)", (ROOT / "dev").read_text(), re.S | re.M)
    source = (ROOT / "debian" / "control").read_text().split("\n\n")[0]
    library = r"z?lib[\w.-]+-dev"
    for_tests = {"libfuse3-dev", "libsimde-dev"}
    assert set(re.findall(library, source)) == set(re.findall(library, installed[1])) - for_tests
