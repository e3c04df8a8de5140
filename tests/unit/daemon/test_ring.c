#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/ring.h"
#include "tests/unit/unit.h"

#define SLOTS 3
#define REQUESTS 50000
#define LOST_WAKE_UP_MS 30000

static struct ring ring;
static uint64_t payloads[SLOTS]; /* not atomic: the ring alone must order the accesses */
static int client_doorbell, engine_doorbell;

static void connect_doorbells(void)
{
    int ends[2];
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    client_doorbell = ends[0];
    engine_doorbell = ends[1];
}

static void sleep_on(int doorbell)
{
    if (poll(&(struct pollfd){.fd = doorbell, .events = POLLIN}, 1, LOST_WAKE_UP_MS) != 1)
        ck_abort_msg("a wake-up was lost");
    doorbell_drain(doorbell);
}

static void *serve(void *argument)
{
    unsigned slot;
    struct ring_request request;
    for (uint32_t consumed = 0; consumed < REQUESTS;) {
        while (ring_take_request(&ring, &consumed, SLOTS, &slot, &request) == 0) {
            ring_engine_will_sleep(&ring);
            if (ring_take_request(&ring, &consumed, SLOTS, &slot, &request))
                break;
            sleep_on(engine_doorbell);
        }
        payloads[slot] += request.position;
        if (ring_complete(&ring, slot, (uint32_t)request.position))
            doorbell_ring(engine_doorbell);
    }
    return NULL;
}

static void submit(uint64_t number)
{
    payloads[number % SLOTS] = 2 * number;
    ring_submit(&ring, number % SLOTS, (struct ring_request){.position = number});
    if (ring_must_wake_engine(&ring, true))
        doorbell_ring(client_doorbell);
}

static bool arrives_intact(uint64_t number)
{
    unsigned slot = number % SLOTS;
    while (!ring_is_ready(&ring, slot)) {
        ring_client_will_sleep(&ring);
        if (!ring_is_ready(&ring, slot))
            sleep_on(client_doorbell);
    }
    return payloads[slot] == 3 * number && ring_report_size(&ring, slot) == number;
}

START_TEST(no_wake_up_is_lost)
{
    const uint64_t depth = _i;
    connect_doorbells();
    pthread_t engine;
    ck_assert_int_eq(pthread_create(&engine, NULL, serve, NULL), 0);
    unsigned intact = 0;
    for (uint64_t number = 0; number < REQUESTS + depth; number++) {
        if (number >= depth)
            intact += arrives_intact(number - depth);
        if (number < REQUESTS)
            submit(number);
    }
    pthread_join(engine, NULL);
    ck_assert_uint_eq(intact, REQUESTS);
}

START_TEST(only_a_sleeper_is_rung_and_only_once)
{
    ck_assert(!ring_must_wake_engine(&ring, true));
    ring_engine_will_sleep(&ring);
    ck_assert(ring_must_wake_engine(&ring, true));
    ck_assert(!ring_must_wake_engine(&ring, true));
    ring_client_will_sleep(&ring);
    ck_assert(ring_complete(&ring, 0, 0));
    ck_assert(!ring_complete(&ring, 1, 0));
    ring_client_will_sleep_for(&ring, 3);
    for (unsigned slot = 0; slot < 4; slot++)
        ck_assert(ring_complete(&ring, slot, 0) == (slot == 2));
}

START_TEST(a_new_generation_makes_earlier_requests_stale_even_as_counters_wrap)
{
    uint32_t consumed = UINT32_MAX;
    ring.submitted = ring.generation = consumed;
    ring_submit(&ring, 2, (struct ring_request){.epoch = 7});
    ring_new_generation(&ring);
    ring_submit(&ring, 0, (struct ring_request){.epoch = 8});

    unsigned slot;
    struct ring_request request;
    ck_assert_int_eq(ring_take_request(&ring, &consumed, SLOTS, &slot, &request), 1);
    ck_assert(slot == 2 && request.epoch == 7 && ring_is_stale(&ring, &request));
    ck_assert_int_eq(ring_take_request(&ring, &consumed, SLOTS, &slot, &request), 1);
    ck_assert(slot == 0 && request.epoch == 8 && !ring_is_stale(&ring, &request));
    ck_assert_int_eq(ring_take_request(&ring, &consumed, SLOTS, &slot, &request), 0);
}

START_TEST(nonsense_is_refused)
{
    uint32_t consumed = 0;
    unsigned slot;
    struct ring_request request;
    ring.submitted = SLOTS + 1;
    ck_assert_int_eq(ring_take_request(&ring, &consumed, SLOTS, &slot, &request), -EPROTO);
    ring.submitted = 1;
    ring.queue[0] = SLOTS;
    ck_assert_int_eq(ring_take_request(&ring, &consumed, SLOTS, &slot, &request), -EPROTO);
}

START_TEST(a_doorbell_never_blocks_and_tells_of_its_end)
{
    connect_doorbells();
    for (int i = 0; i < 10000; i++)
        doorbell_ring(client_doorbell);
    ck_assert(doorbell_drain(client_doorbell));
    close(engine_doorbell);
    doorbell_ring(client_doorbell);
    ck_assert(!doorbell_drain(client_doorbell));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_wake_up_is_lost, 1, SLOTS + 1);
    tcase_add_test(tests, only_a_sleeper_is_rung_and_only_once);
    tcase_add_test(tests, a_new_generation_makes_earlier_requests_stale_even_as_counters_wrap);
    tcase_add_test(tests, nonsense_is_refused);
    tcase_add_test(tests, a_doorbell_never_blocks_and_tells_of_its_end);
}
