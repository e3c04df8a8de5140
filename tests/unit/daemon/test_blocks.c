#include <pthread.h>
#include <stdatomic.h>

#include "cache/memory/blocks.h"
#include "common/util.h"
#include "order/draw.h"
#include "tests/unit/unit.h"

#define BLOCKS 40
#define BLOCK_SIZE (64 * KIB)
#define DAMAGED 7
#define THREADS 4

static struct block_cache *cache;
static struct cache_budget budget;
static atomic_uint fills, wrong;

static int fill(const void *context, uint8_t *bytes, size_t size, struct error *error)
{
    uint8_t id = *(const uint8_t *)context;
    memset(bytes, id, size);
    usleep(100); /* so that other threads wait */
    fills += id != DAMAGED;
    return id == DAMAGED ? -EBADMSG : 0;
}

static void *read_shuffled(void *unused)
{
    for (uint64_t step = 0; step < 500; step++) {
        uint8_t id = mix64(step) % BLOCKS;
        struct error error;
        AUTO(block) struct block *block = block_find(cache, id, step % 2);
        if (!block)
            block_get(cache, id, &(struct block_filler){BLOCK_SIZE, fill, &id}, &block, &error);
        wrong += id == DAMAGED ? block != NULL : !block || block->bytes[BLOCK_SIZE - 1] != id;
    }
    return NULL;
}

START_TEST(threads_fill_each_block_once_unless_room_is_short)
{
    bool is_short = _i;
    uint64_t limit = is_short ? 10 * BLOCK_SIZE : GIB;
    fills = 0;
    budget.limit = limit;
    struct cache_table *cache_table = cache_table_new(&budget);
    cache = block_cache_new(cache_table);
    block_cache_allow_growth(cache, true);
    pthread_t threads[THREADS];
    for (unsigned i = 0; i < THREADS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, read_shuffled, NULL), 0);
    for (unsigned i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    ck_assert_uint_eq(wrong, 0);
    ck_assert(is_short ? fills > BLOCKS : fills == BLOCKS - 1);
    ck_assert(block_cache_was_full(cache) == is_short);
    ck_assert_uint_le(budget.bytes, limit + THREADS * BLOCK_SIZE);
    block_cache_free(cache);
    ck_assert_uint_eq(budget.bytes, 0);
    cache_table_free(cache_table);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, threads_fill_each_block_once_unless_room_is_short, 0, 2);
}
