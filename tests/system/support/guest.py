"""Boots tests/numa/init in a QEMU guest with two NUMA nodes, and gathers what it says."""

import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import numpy as np

INIT = Path(__file__).resolve().parents[2] / "numa" / "init"

MACHINE = """
    -machine q35 -accel tcg,thread=single -cpu qemu64,vendor=GenuineIntel
    -smp 8,sockets=2,cores=2,threads=2 -m 640M -nic none -display none -no-reboot
    -object memory-backend-ram,id=m0,size=512M -numa node,nodeid=0,cpus=0-3,memdev=m0
    -object memory-backend-ram,id=m1,size=128M -numa node,nodeid=1,cpus=4-7,memdev=m1
    -device pxb-pcie,id=bridge,bus_nr=0x4a,numa_node=1
    -device pcie-root-port,id=slot1,bus=bridge -device nvme,bus=slot1,serial=1
"""
KERNEL_OPTIONS = (
    "console=ttyS0 quiet panic=-1 mitigations=off cryptomgr.notests numa_balancing=disable"
)


def add_program(root, program):
    shutil.copy(program, root / "bin")
    needs = subprocess.run(["ldd", program], capture_output=True, text=True).stdout
    for library in re.findall(r"(/\S+) \(0x", needs):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])


def make_initramfs(directory, programs):
    root = directory / "root"
    (root / "bin").mkdir(parents=True)
    (root / "images").mkdir()
    shutil.copy(INIT, root)
    for program in [shutil.which("busybox"), *programs]:
        add_program(root, program)
    random = np.random.default_rng(0)
    for index in range(16):
        pixels = random.bytes(300 * 300 * 3)
        (root / "images" / f"{index}.ppm").write_bytes(b"P6 300 300 255\n" + pixels)
    pack = "busybox find . | busybox cpio -o -H newc >../initramfs"
    subprocess.run(pack, shell=True, cwd=root, check=True, capture_output=True)
    return directory / "initramfs"


def boot(directory, kernel, programs):
    """The lines for each scenario and key."""
    console, results = directory / "console", directory / "results"
    command = ["qemu-system-x86_64", *MACHINE.split(), "-kernel", kernel, "-append", KERNEL_OPTIONS]
    command += ["-initrd", make_initramfs(directory, programs)]
    command += ["-serial", f"file:{console}", "-serial", f"file:{results}"]
    try:
        subprocess.run(command, check=True, timeout=240, stdin=subprocess.DEVNULL)
    finally:
        print(console.read_text(errors="replace"))
    said = defaultdict(lambda: defaultdict(list))
    for line in results.read_text().splitlines():
        scenario, key, text = line.split(" ", 2)
        said[scenario][key].append(text)
    return said
