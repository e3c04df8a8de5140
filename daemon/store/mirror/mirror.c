/* The life of a mirror: from loading its pack to publishing its last copies. */
#include "store/mirror/mirror.h"

#include <fcntl.h>
#include <string.h>

#include "base/log.h"
#include "base/thread.h"
#include "common/list.h"
#include "common/old_glibc.h"
#include "store/mirror/internal.h"

/* A kill loses the copies of one interval. The interval starts short, for small datasets. */
#define FIRST_PUBLISHING_INTERVAL_NS (20 * NS_PER_MS)
#define PUBLISHING_INTERVAL_NS NS_PER_S
#define EXIT_TIMEOUT_NS (2 * NS_PER_S)

static struct {
    pthread_mutex_t opening; /* taken first */
    pthread_mutex_t lock;    /* guards the list, and is taken before a mirror's */
    pthread_cond_t emptied;
    LIST_HEAD(, mirror) list;
} mirrors = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER,
             .emptied = PTHREAD_COND_INITIALIZER};

static void mirror_free(struct mirror *mirror)
{
    if (!mirror)
        return;
    pack_free(mirror->pack);
    mirror_table_clear(&mirror->table);
    store_free(mirror->lower);
    free(mirror->unpublished);
    free(mirror);
}
DEFINE_AUTO(mirror)

void mirror_give_up(struct mirror *mirror, const struct error *error)
{
    if (!atomic_exchange(&mirror->is_broken, true))
        log_fault(BLAME_SYSTEM, "the staged copies are no longer used: %s", error->text);
}

void mirror_record(struct mirror *mirror, const struct held_file *held,
                   const struct pack_record *record)
{
    held_file_set(held, record);
    pthread_mutex_lock(&mirror->lock);
    if (pack_is_writable(mirror->pack) &&
        array_reserve(&mirror->unpublished, &mirror->unpublished_capacity,
                      mirror->unpublished_count + 1, sizeof(*record)) == 0)
        mirror->unpublished[mirror->unpublished_count++] = *record;
    if (mirror->unpublished_count == 1)
        pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
}

static bool take_record(void *context, const struct pack_record *record)
{
    struct mirror *mirror = context;
    AUTO(held_file) struct held_file held = mirror_table_hold(&mirror->table, record->name, true);
    if (held.file)
        held_file_set(&held, record);
    return held.file != NULL;
}

/* Reads and publishes the pack's records. The lock must be held, and is released meanwhile. */
static void synchronise(struct mirror *mirror)
{
    AUTO_FREE struct pack_record *records = TAKE(mirror->unpublished);
    size_t count = mirror->unpublished_count;
    uint64_t copies = mirror->table.copies;
    mirror->unpublished_count = mirror->unpublished_capacity = 0;
    mirror->wants_news = false;
    mirror->rounds_begun++;
    pthread_mutex_unlock(&mirror->lock);

    struct error error;
    if (!pack_catch_up(mirror->pack, take_record, mirror)) {
        fail(&error, EIO, "their list cannot be read");
        mirror_give_up(mirror, &error);
    }
    /* After a failed sync, even what reads well now may not be on the disk. */
    if (count > 0 && pack_publish(mirror->pack, records, count, copies, &error) == -EIO)
        mirror_give_up(mirror, &error);
    if (count > 0 && mirror->is_direct)
        posix_fadvise(pack_fd(mirror->pack, &(bool){false}), 0, 0, POSIX_FADV_DONTNEED);
    pthread_mutex_lock(&mirror->lock);
    mirror->rounds_ended++;
    pthread_cond_broadcast(&mirror->synchronised);
}

void mirror_publish_all(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->lock);
    uint64_t round = mirror->rounds_begun + (mirror->unpublished_count > 0);
    while (mirror->rounds_ended < round)
        pthread_cond_wait(&mirror->synchronised, &mirror->lock);
    pthread_mutex_unlock(&mirror->lock);
}

void mirror_ask_for_news(struct mirror *mirror)
{
    if (pack_is_writable(mirror->pack) || mirror->wants_news)
        return;
    pthread_mutex_lock(&mirror->lock);
    mirror->wants_news = true;
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
}

static bool is_over(const struct mirror *mirror)
{
    return mirror->users == 0 && mirror->copiers == 0 && !mirror->has_writer &&
           mirror->unpublished_count == 0;
}

static void serve_until_over(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->lock);
    for (uint64_t next_ns = 0, interval_ns = FIRST_PUBLISHING_INTERVAL_NS; !is_over(mirror);) {
        if (mirror->unpublished_count == 0 && !mirror->wants_news) {
            pthread_cond_wait(&mirror->changed, &mirror->lock);
        } else if (mirror->users > 0 && now_ns() < next_ns) {
            cond_wait_until(&mirror->changed, &mirror->lock, next_ns);
        } else {
            synchronise(mirror);
            next_ns = now_ns() + interval_ns;
            interval_ns = MIN(2 * interval_ns, PUBLISHING_INTERVAL_NS);
        }
    }
    pthread_mutex_unlock(&mirror->lock);
}

/* Frees the mirror, unless a loader has joined. Holds the list's lock until the pack is closed. */
static bool retire(struct mirror *mirror)
{
    pthread_mutex_lock(&mirrors.lock);
    pthread_mutex_lock(&mirror->lock);
    bool over = is_over(mirror);
    pthread_mutex_unlock(&mirror->lock);
    if (over) {
        LIST_REMOVE(mirror, link);
        if (mirror->is_broken)
            pack_discard(mirror->pack);
        mirror_free(mirror);
        pthread_cond_broadcast(&mirrors.emptied);
    }
    pthread_mutex_unlock(&mirrors.lock);
    return over;
}

static void *keep_mirror(void *mirror)
{
    pthread_setname_np(pthread_self(), "feedd-stage");
    do
        serve_until_over(mirror);
    while (!retire(mirror));
    return NULL;
}

static int load_pack(struct mirror *mirror, const struct mirror_options *options,
                     struct error *error)
{
    for (unsigned tries = 0; tries < 2; tries++) {
        if (pack_open(options->quota, options->key, options->label, &mirror->pack, error) < 0)
            return error->code;
        const struct mirror_table *table = &mirror->table;
        if (pack_catch_up(mirror->pack, take_record, mirror) &&
            !pack_is_wasteful(mirror->pack, table->copies, table->bytes))
            return 0;
        pack_discard(mirror->pack);
        pack_free(TAKE(mirror->pack));
        mirror_table_clear(&mirror->table);
    }
    return fail(error, ENOSPC, "cannot keep a list of copies in %s", options->quota->cache_dir);
}

static int start_mirror(struct store *lower, const struct mirror_options *options,
                        struct mirror **started, struct error *error)
{
    AUTO(mirror) struct mirror *mirror = malloc(sizeof(*mirror));
    if (!mirror)
        return fail_no_memory(error);
    *mirror = (struct mirror){
        .key = options->key,
        .lower = store_retain(lower),
        .is_direct = options->is_direct,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .synchronised = PTHREAD_COND_INITIALIZER,
        .users = 1,
        .copy_tasks = STAILQ_HEAD_INITIALIZER(mirror->copy_tasks),
        .pending_writes = STAILQ_HEAD_INITIALIZER(mirror->pending_writes),
        .has_writes = PTHREAD_COND_INITIALIZER,
    };
    mirror_table_init(&mirror->table);
    if (load_pack(mirror, options, error) < 0)
        return error->code;
    pthread_t thread;
    int errnum = thread_start(&thread, keep_mirror, mirror);
    if (errnum)
        return fail(error, errnum, "cannot start a thread: %s", strerror(errnum));
    pthread_detach(thread);
    pthread_mutex_lock(&mirrors.lock);
    LIST_INSERT_HEAD(&mirrors.list, mirror, link);
    pthread_mutex_unlock(&mirrors.lock);
    *started = TAKE(mirror);
    return 0;
}

static struct mirror *join_existing(const struct mirror_options *options)
{
    pthread_mutex_lock(&mirrors.lock);
    struct mirror *mirror = LIST_FIRST(&mirrors.list);
    while (mirror && mirror->key != options->key)
        mirror = LIST_NEXT(mirror, link);
    if (mirror) {
        pthread_mutex_lock(&mirror->lock);
        mirror->users++;
        pthread_mutex_unlock(&mirror->lock);
        mirror->is_direct |= options->is_direct;
        mirror->full_until_ns = 0;
    }
    pthread_mutex_unlock(&mirrors.lock);
    return mirror;
}

int mirror_join(struct store *lower, const struct mirror_options *options, struct mirror **joined,
                struct error *error)
{
    pthread_mutex_lock(&mirrors.opening);
    int result =
        (*joined = join_existing(options)) ? 0 : start_mirror(lower, options, joined, error);
    pthread_mutex_unlock(&mirrors.opening);
    return result;
}

void mirror_leave(struct mirror *mirror)
{
    pthread_mutex_lock(&mirror->lock);
    mirror->users--;
    pthread_cond_signal(&mirror->has_writes);
    pthread_cond_signal(&mirror->changed);
    pthread_mutex_unlock(&mirror->lock);
}

void mirrors_wait(void)
{
    uint64_t deadline_ns = now_ns() + EXIT_TIMEOUT_NS;
    pthread_mutex_lock(&mirrors.lock);
    while (!LIST_EMPTY(&mirrors.list) &&
           cond_wait_until(&mirrors.emptied, &mirrors.lock, deadline_ns) == 0)
        continue;
    pthread_mutex_unlock(&mirrors.lock);
}
