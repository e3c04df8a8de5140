/* GPUs and NVMe drives, their links and their nodes. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/list.h"
#include "common/text.h"
#include "common/util.h"
#include "host/kernel_files.h"
#include "host/nvml.h"
#include "host/topology.h"

#define PCI_DEVICES "sys/bus/pci/devices"
#define VENDOR_NVIDIA 0x10de
#define CLASS_VGA 0x0300
#define CLASS_3D 0x0302
#define CLASS_NVME 0x0108
#define MAX_LINK_WIDTH 32 /* a device without a link reads 63 or 255 */

/* Converts a PCI address, perhaps with capitals and a longer domain, to the kernel's format. */
static bool normalize_address(const char *text, char *address)
{
    static const char ends[] = "::.";
    static const unsigned long limits[] = {UINT32_MAX, 0xff, 0x1f, 7};
    unsigned long parts[ARRAY_SIZE(limits)];
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        char *end;
        parts[i] = strtoul(text, &end, 16);
        if (!isxdigit((unsigned char)*text) || *end != ends[i] || parts[i] > limits[i])
            return false;
        text = end + 1;
    }
    snprintf(address, PCI_ADDRESS_SIZE, "%04x:%02hhx:%02hhx.%hhx", (unsigned)parts[0],
             (unsigned char)parts[1], (unsigned char)parts[2], (unsigned char)parts[3]);
    return true;
}

/* The real path lists the host bridge, the root port, two ports per switch, then the device. */
static void find_switch(struct pci_device *device, const char *directory)
{
    AUTO_FREE char *path = realpath(directory, NULL);
    char address[PCI_ADDRESS_SIZE], below_root_port[PCI_ADDRESS_SIZE] = "";
    unsigned depth = 0;
    for (char *rest = path; rest;) {
        depth = normalize_address(strsep(&rest, "/"), address) ? depth + 1 : 0;
        if (depth == 2)
            memcpy(below_root_port, address, sizeof(address));
    }
    if (depth >= 4)
        memcpy(device->switch_address, below_root_port, sizeof(below_root_port));
}

static unsigned read_width(const char *directory, const char *name)
{
    double width = sysfs_number(directory, name, 0);
    return width > 0 && width <= MAX_LINK_WIDTH ? (unsigned)width : 0;
}

static void name_drive(struct pci_device *device, const char *directory)
{
    AUTO(sysfs_paths) glob_t controllers = sysfs_find(directory, "nvme/nvme*");
    if (controllers.gl_pathc == 0)
        return;
    AUTO_FREE char *model = sysfs_text(controllers.gl_pathv[0], "model");
    text_escape(device->name, sizeof(device->name), strrchr(controllers.gl_pathv[0], '/') + 1);
    text_escape(device->model, sizeof(device->model), model ?: "");
}

static int add_device(struct pci_devices *list, const char *directory)
{
    struct pci_device device = {
        .node = (int)sysfs_number(directory, "numa_node", -1),
        .speed = sysfs_number(directory, "current_link_speed", 0),
        .max_speed = sysfs_number(directory, "max_link_speed", 0),
        .width = read_width(directory, "current_link_width"),
        .max_width = read_width(directory, "max_link_width"),
    };
    if (!normalize_address(strrchr(directory, '/') + 1, device.address))
        return 0;
    find_switch(&device, directory);
    name_drive(&device, directory);
    if (array_reserve(&list->items, &list->capacity, list->count + 1, sizeof(device)) < 0)
        return -ENOMEM;
    list->items[list->count++] = device;
    return 0;
}

int topology_read_devices(struct topology *topology, const char *root)
{
    AUTO(sysfs_paths) glob_t paths = sysfs_find(root, PCI_DEVICES "/*");
    int result = 0;
    for (size_t i = 0; result == 0 && i < paths.gl_pathc; i++) {
        const char *directory = paths.gl_pathv[i];
        int class = (int)sysfs_number(directory, "class", 0) >> 8;
        if (class == CLASS_NVME)
            result = add_device(&topology->drives, directory);
        else if ((class == CLASS_VGA || class == CLASS_3D) &&
                 (int)sysfs_number(directory, "vendor", 0) == VENDOR_NVIDIA)
            result = add_device(&topology->gpus, directory);
    }
    return result;
}

static int node_in_sysfs(const char *root, const char *address)
{
    AUTO_FREE char *directory = text_format("%s/" PCI_DEVICES "/%s", root, address);
    return directory ? (int)sysfs_number(directory, "numa_node", -1) : -1;
}

const struct node *topology_node_of_gpu(const struct topology *topology, const char *root,
                                        const char *bus_id, int cuda_node, const char **source)
{
    char address[PCI_ADDRESS_SIZE];
    bool addressed = normalize_address(bus_id, address);
    const struct node *node;
    if (addressed && (node = topology_node(topology, node_in_sysfs(root, address))))
        *source = "sysfs";
    else if ((node = topology_node(topology, cuda_node)))
        *source = "CUDA";
    else if (addressed && topology->node_count > 1 &&
             (node = topology_node(topology, nvml_node_of_gpu(address))))
        *source = "NVML";
    return node;
}
