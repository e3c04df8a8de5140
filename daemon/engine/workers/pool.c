#include "engine/workers/pool.h"

#include "common/util.h"

/* Enough for each worker to decode a progressive 20-megapixel photo at once. */
#define LARGE_IMAGE_BYTES_PER_WORKER (128 * MIB)

void pool_init(struct pool *pool, struct scheduler *scheduler, unsigned number,
               const struct reader_backend *backend)
{
    *pool = (struct pool){
        .scheduler = scheduler,
        .number = number,
        .large_images = BUDGET_INIT,
        .most_for_large_images = SIZE_MAX,
        .backend = backend,
    };
}

void pool_cleanup(struct pool *pool)
{
    while (pool->group_count > 0)
        worker_group_free(pool->groups[--pool->group_count]);
}

static struct worker_group *smallest_group(const struct pool *pool)
{
    struct worker_group *smallest = pool->groups[0];
    for (unsigned i = 1; i < pool->group_count; i++) {
        if (worker_group_workers(pool->groups[i]) < worker_group_workers(smallest))
            smallest = pool->groups[i];
    }
    return smallest;
}

static struct worker_group *largest_group(const struct pool *pool)
{
    struct worker_group *largest = pool->groups[0];
    for (unsigned i = 1; i < pool->group_count; i++) {
        if (worker_group_workers(pool->groups[i]) > worker_group_workers(largest))
            largest = pool->groups[i];
    }
    return largest;
}

static int add_groups(struct pool *pool, unsigned workers, struct error *error)
{
    for (; pool->group_count * GROUP_MAX_WORKERS < workers; pool->group_count++) {
        if (worker_group_new(pool->scheduler, pool->number, pool->backend, &pool->large_images,
                             &pool->groups[pool->group_count], error) < 0)
            return error->code;
    }
    return 0;
}

static void size_budget(struct pool *pool, unsigned workers)
{
    budget_set_limit(&pool->large_images,
                     MIN(workers * LARGE_IMAGE_BYTES_PER_WORKER, pool->most_for_large_images));
}

int pool_grow(struct pool *pool, unsigned workers, struct error *error)
{
    int result = add_groups(pool, MIN(workers, MAX_WORKERS), error);
    workers = MIN(workers, pool->group_count * GROUP_MAX_WORKERS);
    for (; pool->workers < workers; pool->workers++) {
        size_budget(pool, pool->workers + 1);
        if (worker_group_add_worker(smallest_group(pool), error) < 0)
            return error->code;
    }
    return result;
}

void pool_shrink(struct pool *pool, unsigned workers)
{
    for (; pool->workers > workers; pool->workers--)
        worker_group_remove_worker(largest_group(pool));
    size_budget(pool, pool->workers);
}

void pool_confine(struct pool *pool, const struct cpuset *cpus)
{
    for (unsigned i = 0; i < pool->group_count; i++)
        worker_group_confine(pool->groups[i], cpus);
}
