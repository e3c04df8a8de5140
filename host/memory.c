#include "host/memory.h"

#include <unistd.h>

#include "common/util.h"
#include "host/procfs.h"

struct node_memory node_memory_read(const char *root)
{
    uint64_t total = 0, available = 0, swap = 0, free_swap = 0;
    const struct procfs_key sizes[] = {
        {"MemTotal:", &total},
        {"MemAvailable:", &available},
        {"SwapTotal:", &swap},
        {"SwapFree:", &free_swap},
    };
    procfs_read_keys(root, "meminfo", sizes, ARRAY_SIZE(sizes));

    uint64_t swapped_in = 0, swapped_out = 0, faults = 0, refaulted = 0;
    const struct procfs_key events[] = {
        {"pswpin ", &swapped_in},
        {"pswpout ", &swapped_out},
        {"pgmajfault ", &faults},
        {"workingset_refault_file ", &refaulted},
        {"workingset_refault ", &refaulted}, /* its name before Linux 5.9 */
    };
    procfs_read_keys(root, "vmstat", events, ARRAY_SIZE(events));

    uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    return (struct node_memory){
        .bytes = total * KIB,
        .available_bytes = available * KIB,
        .swap_used_bytes = (swap - MIN(swap, free_swap)) * KIB,
        .swapped_in_bytes = swapped_in * page_size,
        .swapped_out_bytes = swapped_out * page_size,
        .major_faults = faults,
        .refaulted_bytes = refaulted * page_size,
    };
}
