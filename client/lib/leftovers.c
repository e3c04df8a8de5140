#include "client/lib/leftovers.h"

#include "client/lib/boundary.h"

/* Without a lock, which a fork could leave taken. */
static _Atomic(struct slots *) leftovers;

void leftovers_add(struct slots *slots)
{
    slots->references = 1;
    slots->next_leftover = leftovers;
    while (!atomic_compare_exchange_weak(&leftovers, &slots->next_leftover, slots))
        continue;
}

static void try_to_free(struct slots *slots, void *stream)
{
    uint64_t busy;
    struct error ignored;
    if (slots->process == process_generation())
        slots->handoff->ops->busy_slots(slots->handoff, stream, &busy, &ignored);
    slots_release(slots);
}

void leftovers_sweep(const struct handoff *live, void *stream)
{
    if (!live || !leftovers)
        return;
    for (struct slots *slots = atomic_exchange(&leftovers, NULL), *next; slots; slots = next) {
        next = slots->next_leftover;
        if (slots->handoff->ordinal == live->ordinal)
            try_to_free(slots, stream);
        else
            leftovers_add(slots);
    }
}
