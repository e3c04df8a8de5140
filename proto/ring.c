#include "proto/ring.h"

#include <assert.h>
#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

static_assert(sizeof(struct ring_request) == 40, "ring layout");
static_assert(sizeof(struct ring_extent) == 64, "ring layout");
static_assert(sizeof(struct ring_slot) == 64, "ring layout");
static_assert(offsetof(struct ring_slot, report_size) == 4, "ring layout");
static_assert(offsetof(struct ring_slot, request) == 8, "ring layout");
static_assert(offsetof(struct ring, engine_asleep) == 4, "ring layout");
static_assert(offsetof(struct ring, engine_polling) == 8, "ring layout");
static_assert(offsetof(struct ring, client_asleep) == 64, "ring layout");
static_assert(offsetof(struct ring, generation) == 128, "ring layout");
static_assert(offsetof(struct ring, queue) == 192, "ring layout");
static_assert(offsetof(struct ring, counters) == 256, "ring layout");
static_assert(offsetof(struct ring, slots) == 512, "ring layout");
static_assert(offsetof(struct ring, gds_mode) == 4608, "ring layout");
static_assert(offsetof(struct ring, gds_obstacle) == 4612, "ring layout");
static_assert(offsetof(struct ring, tally) == 5696, "ring layout");
static_assert(sizeof(struct tally) == 6632, "ring layout");
static_assert(ATOMIC_LLONG_LOCK_FREE == 2, "a lock would not be shared between processes");

/*
 * No wake-up is lost because each side stores, then loads what the other stores, all four
 * sequentially consistent: a sleeper sets its flag and looks for work; a waker publishes work and
 * looks at the flag. At least one of them sees the other.
 */
static bool take_flag(_Atomic uint32_t *flag)
{
    return atomic_load(flag) && atomic_exchange(flag, 0);
}

void ring_submit(struct ring *ring, unsigned slot, struct ring_request request)
{
    uint32_t count = atomic_load_explicit(&ring->submitted, memory_order_relaxed);
    request.generation = atomic_load_explicit(&ring->generation, memory_order_relaxed);
    ring->slots[slot].request = request;
    ring_mark(ring, slot, RING_SLOT_FILLING);
    atomic_store_explicit(&ring->queue[count % RING_MAX_SLOTS], slot, memory_order_relaxed);
    /* Releases the request, the ids, and the client's last reads and writes of the slot. */
    atomic_store(&ring->submitted, count + 1);
}

bool ring_must_wake_engine(struct ring *ring, bool urgent)
{
    return (urgent || !atomic_load(&ring->engine_polling)) && take_flag(&ring->engine_asleep);
}

void ring_new_generation(struct ring *ring)
{
    /* Relaxed: seen late it wastes work, and the next ring_submit() releases it. */
    atomic_fetch_add_explicit(&ring->generation, 1, memory_order_relaxed);
}

bool ring_is_ready(const struct ring *ring, unsigned slot)
{
    /* Acquires the rows and the report. */
    return atomic_load(&ring->slots[slot].state) == RING_SLOT_READY;
}

uint32_t ring_report_size(const struct ring *ring, unsigned slot)
{
    return atomic_load_explicit(&ring->slots[slot].report_size, memory_order_relaxed);
}

void ring_client_will_sleep(struct ring *ring)
{
    ring_client_will_sleep_for(ring, 1);
}

void ring_client_will_sleep_for(struct ring *ring, uint32_t completions)
{
    atomic_store(&ring->client_asleep, completions);
}

void ring_mark(struct ring *ring, unsigned slot, enum ring_slot_state state)
{
    /* Release: the engine frees a slot's spilled rows once it sees the slot held or free. */
    atomic_store_explicit(&ring->slots[slot].state, state, memory_order_release);
}

enum gds_mode ring_gds_mode(const struct ring *ring, char obstacle[RING_REASON_SIZE])
{
    /* Acquires the obstacle. */
    uint32_t mode = atomic_load_explicit(&ring->gds_mode, memory_order_acquire);
    if (mode != GDS_OFF && mode < GDS_MODES)
        return mode;
    snprintf(obstacle, RING_REASON_SIZE, "%.*s", RING_REASON_SIZE - 1, ring->gds_obstacle);
    return GDS_OFF;
}

int ring_take_request(const struct ring *ring, uint32_t *consumed, unsigned slot_count,
                      unsigned *slot, struct ring_request *request)
{
    /* Acquires what ring_submit() released. */
    uint32_t waiting = atomic_load(&ring->submitted) - *consumed;
    if (waiting == 0)
        return 0;
    unsigned named =
        atomic_load_explicit(&ring->queue[*consumed % RING_MAX_SLOTS], memory_order_relaxed);
    if (waiting > slot_count || named >= slot_count)
        return -EPROTO;
    *slot = named;
    memcpy(request, &ring->slots[*slot].request, sizeof(*request));
    /* The caller checks the copy, so the compiler must not read the original again. */
    atomic_signal_fence(memory_order_seq_cst);
    ++*consumed;
    return 1;
}

void ring_engine_will_sleep(struct ring *ring)
{
    atomic_store(&ring->engine_asleep, 1);
}

uint32_t ring_set_polling(struct ring *ring, bool polling)
{
    /*
     * Store, then load, as for sleeping, so the result includes any request that skipped the
     * doorbell.
     */
    atomic_store(&ring->engine_polling, polling);
    return atomic_load(&ring->submitted);
}

bool ring_is_stale(const struct ring *ring, const struct ring_request *request)
{
    return atomic_load_explicit(&ring->generation, memory_order_relaxed) != request->generation;
}

bool ring_complete(struct ring *ring, unsigned slot, uint32_t report_size)
{
    atomic_store_explicit(&ring->slots[slot].report_size, report_size, memory_order_relaxed);
    /* Releases every worker's rows, which the caller has acquired, and the report. */
    atomic_store(&ring->slots[slot].state, RING_SLOT_READY);
    /* No loop, in which a client could keep a worker. A lost race wakes the client early. */
    uint32_t left = atomic_load(&ring->client_asleep);
    if (left > 1 && atomic_compare_exchange_strong(&ring->client_asleep, &left, left - 1))
        return false;
    return take_flag(&ring->client_asleep);
}

void ring_set_gds_mode(struct ring *ring, enum gds_mode mode, const char *obstacle)
{
    if (mode == GDS_OFF)
        snprintf(ring->gds_obstacle, RING_REASON_SIZE, "%s", obstacle);
    /* Releases the obstacle. */
    atomic_store_explicit(&ring->gds_mode, mode, memory_order_release);
}

bool ring_is_taken(const struct ring *ring, unsigned slot)
{
    /* Acquires what ring_mark() released: the client has finished reading the spill file. */
    uint32_t state = atomic_load_explicit(&ring->slots[slot].state, memory_order_acquire);
    return state == RING_SLOT_HELD || state == RING_SLOT_FREE;
}

bool ring_is_held(const struct ring *ring, unsigned slot)
{
    return atomic_load_explicit(&ring->slots[slot].state, memory_order_relaxed) == RING_SLOT_HELD;
}

unsigned ring_count_slots(const struct ring *ring, unsigned slot_count, enum ring_slot_state state)
{
    unsigned count = 0;
    for (unsigned slot = 0; slot < slot_count; slot++)
        count += atomic_load_explicit(&ring->slots[slot].state, memory_order_relaxed) == state;
    return count;
}

void ring_set_counter(struct ring *ring, enum ring_counter counter, uint64_t value)
{
    atomic_store_explicit(&ring->counters[counter], value, memory_order_relaxed);
}

uint64_t ring_counter(const struct ring *ring, enum ring_counter counter)
{
    return atomic_load_explicit(&ring->counters[counter], memory_order_relaxed);
}

/*
 * A socket, not an eventfd: O_NONBLOCK is shared with the peer, who could clear it, while
 * MSG_DONTWAIT is ours. A full socket is already ringing.
 */
void doorbell_ring(int doorbell)
{
    send(doorbell, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

bool doorbell_drain(int doorbell)
{
    char rings[256];
    ssize_t count = recv(doorbell, rings, sizeof(rings), MSG_DONTWAIT);
    return count > 0 || (count < 0 && errno == EAGAIN);
}
