#include "common/awake.h"

#include <stdatomic.h>

#define MAX_GAP_NS (2 * AWAKE_TICK_NS)

uint64_t awake_ns(void)
{
    /* No lock, since a trainer may fork while another thread is here. */
    static _Atomic uint64_t last_reading_ns, total_ns = 1;
    uint64_t now = now_ns(), last = last_reading_ns;
    while (last < now) {
        if (atomic_compare_exchange_weak(&last_reading_ns, &last, now)) {
            total_ns += MIN(now - last, MAX_GAP_NS);
            break;
        }
    }
    return total_ns;
}
