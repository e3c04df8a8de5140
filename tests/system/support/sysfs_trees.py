"""The parts of sysfs that feedd reads, for machines that we do not have."""

GPU = {"vendor": "0x10de", "class": "0x030200"}
NVME = {"vendor": "0x144d", "class": "0x010802"}
LINK = {
    "current_link_speed": "16.0 GT/s PCIe",
    "max_link_speed": "16.0 GT/s PCIe",
    "current_link_width": 16,
    "max_link_width": 16,
}


def write(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")


def add_node(root, node, cpus, distances, gib=64):
    meminfo = f"Node {node} MemTotal:       {gib << 20} kB"
    files = {"cpulist": cpus, "distance": " ".join(map(str, distances)), "meminfo": meminfo}
    write(root / f"sys/devices/system/node/node{node}", files)


def add_device(root, path, files):
    """`path` runs from the root port down to the device."""
    directory = root.joinpath("sys/devices", f"pci{path[0][:7]}", *path)
    write(directory, {**LINK, **files})
    (root / "sys/bus/pci/devices").mkdir(parents=True, exist_ok=True)
    (root / "sys/bus/pci/devices" / path[-1]).symlink_to(directory)


def below_switch(switch, port):
    """Switch 0 is on buses 1a to 1f, switch 1 on 2a to 2f, and so on."""
    bus = 0x1A + 0x10 * switch
    places = [(bus, 1), (bus + 1, 0), (bus + 2, port), (bus + 3 + port, 0)]
    return [f"0000:{bus:02x}:{slot:02x}.0" for bus, slot in places]


def two_socket_host(root, clusters=1):
    """
    32 cores with 64 CPUs, in `clusters` nodes to a socket, and eight GPUs in pairs. The second GPU
    has lost half its lanes, and the last has no node.
    """
    nodes = 2 * clusters
    for node in range(nodes):
        first, last = 32 * node // nodes, 32 * (node + 1) // nodes - 1
        near = [
            10 if n == node else 12 if n // clusters == node // clusters else 21
            for n in range(nodes)
        ]
        add_node(root, node, f"{first}-{last},{first + 32}-{last + 32}", near)
    for cpu in range(64):
        siblings = {"thread_siblings_list": f"{cpu % 32},{cpu % 32 + 32}"}
        write(root / f"sys/devices/system/cpu/cpu{cpu}/topology", siblings)
    for gpu in range(8):
        files = {"numa_node": -1 if gpu == 7 else gpu * nodes // 8}
        files["current_link_width"] = 8 if gpu == 1 else 16
        add_device(root, below_switch(gpu // 2, gpu % 2), {**GPU, **files})
    drive = {"numa_node": 0, "nvme/nvme0/model": "Fast\x1b[2J   "}
    add_device(root, below_switch(0, 2), {**NVME, **drive})
    add_device(root, ["0000:00:01.0", "0000:01:00.0"], {**GPU, "vendor": "0x1a03"})
    add_device(root, ["0000:00:02.0", "0000:02:00.0"], {**GPU, "class": "0x068000"})
