/* Saving a loader's place, and checking that a saved one means the same here. */
#include <inttypes.h>

#include "client/lib/boundary.h"
#include "client/lib/loader.h"
#include "common/order_options.h"
#include "common/util.h"

static struct place place_to_save(const struct cursor *cursor)
{
    if (cursor->next_epoch_is_news)
        return (struct place){cursor->next_epoch, 0};
    if (cursor->has_failed)
        return (struct place){cursor->place.epoch, cursor->failed_position};
    return cursor->place;
}

static struct feedd_state state_of(const struct feedd_loader *loader)
{
    const Wire__Dataset *dataset = dataset_of(loader);
    struct place place = place_to_save(&loader->cursor);
    struct feedd_state state = {
        .epoch = place.epoch,
        .position = place.position,
        .seed = loader->seed,
        .samples = dataset->samples,
        .names_hash = dataset->names_hash,
        .sizes_hash = dataset->sizes_hash,
        .order = loader->order,
        .order_version = dataset->order_version,
        .repeats = loader->repeats > 1 ? loader->repeats : 0,
    };
    for (size_t i = 0; i < MIN(dataset->n_order_options, ARRAY_SIZE(state.options)); i++)
        state.options[i] = dataset->order_options[i];
    return state;
}

int feedd_loader_save(const struct feedd_loader *loader, struct feedd_state *state)
{
    struct feedd_state ours = state_of(loader);
    struct error error;
    return sized_write(state, &ours, sizeof(ours), &error) < 0 ? publish(&error) : 0;
}

static const char *describe_order(uint32_t order)
{
    switch (order) {
    case FEEDD_ORDER_SEQUENTIAL:
        return "shuffle off";
    case FEEDD_ORDER_SHUFFLED:
        return "shuffle on";
    case FEEDD_ORDER_OWN_INDICES:
        return "a sampler";
    default:
        return "an unknown order";
    }
}

static int find_other_option(const struct feedd_state *saved, const struct feedd_state *ours,
                             struct error *error)
{
    static const char *const names[ARRAY_SIZE(saved->options)] = {
        [OPTION_WEIGHTS] = "set of weights",
        [OPTION_EPOCH_SIZE] = "epoch_size, or setting of endless or restart",
        [OPTION_SPLIT] = "split",
        [OPTION_LAYOUT] = "layout",
        [OPTION_SHIFT] = "shift",
        [OPTION_COLUMN] = "column",
        [OPTION_MARK] = "eos_id or bos_id",
        [OPTION_DTYPE] = "dtype",
    };
    const uint32_t *then = saved->options, *now = ours->options;
    if (!then[OPTION_WEIGHTS] != !now[OPTION_WEIGHTS])
        return fail(error, EINVAL, "it was saved %s a mix",
                    then[OPTION_WEIGHTS] ? "with" : "without");
    bool same_files =
        saved->names_hash == ours->names_hash && saved->sizes_hash == ours->sizes_hash;
    for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
        /*
         * These options also differ when the files do, and then the files are the cause to report.
         */
        if (then[i] == now[i] || (i > OPTION_SPLIT && !same_files))
            continue;
        if (i == OPTION_SHUFFLE_BLOCK)
            return fail(error, EINVAL, "it was saved with shuffle_block=%u, and this loader has %u",
                        then[i] ?: 1, now[i] ?: 1);
        if (i == OPTION_SEQ_LEN)
            return fail(error, EINVAL, "it was saved with seq_len %u, and this loader has %u",
                        then[i], now[i]);
        return fail(error, EINVAL, "it was saved with another %s", names[i] ?: "option");
    }
    return 0;
}

static uint64_t epoch_size_of(const struct feedd_loader *loader)
{
    return loader->link.request->epoch_size ?: dataset_of(loader)->samples;
}

static int find_difference(const struct feedd_loader *loader, const struct feedd_state *saved,
                           struct error *error)
{
    const struct feedd_state state = state_of(loader), *ours = &state;
    if (saved->order != ours->order)
        return fail(error, EINVAL, "it was saved with %s, and this loader has %s",
                    describe_order(saved->order), describe_order(ours->order));
    if (saved->repeats != ours->repeats)
        return fail(error, EINVAL, "it was saved with repeats=%g, and this loader has %g",
                    saved->repeats ?: 1, ours->repeats ?: 1);
    if (saved->seed != ours->seed)
        return fail(error, EINVAL,
                    "it was saved with seed %" PRIu64 ", and this loader has %" PRIu64, saved->seed,
                    ours->seed);
    if (find_other_option(saved, ours, error) < 0)
        return error->code;
    if (saved->order_version != ours->order_version)
        return fail(error, EINVAL, "it has order version %u, and this feedd has version %u",
                    saved->order_version, ours->order_version);
    if (saved->samples != ours->samples)
        return fail(error, EINVAL, "its dataset had %" PRIu64 " samples, and this one has %" PRIu64,
                    saved->samples, ours->samples);
    if (saved->names_hash != ours->names_hash)
        return fail(error, EINVAL, "the names of the dataset's files or classes have changed");
    if (saved->sizes_hash != ours->sizes_hash)
        return fail(error, EINVAL, "the sizes of the dataset's files have changed");
    if (saved->order != FEEDD_ORDER_OWN_INDICES && saved->position > epoch_size_of(loader))
        return fail(error, EINVAL, "its position, %" PRIu64 ", is past the end of the epoch",
                    saved->position);
    return 0;
}

/*
 * Reopens the dataset at the state's order version, which may give other samples, fields and
 * classes. Undoes that if the state does not fit.
 */
static int reopen_for(struct feedd_loader *loader, const struct feedd_state *saved,
                      struct error *error)
{
    struct link *link = &loader->link;
    prefetch_restart(&loader->prefetch, loader->cursor.place);
    if (prefetch_hang_up(&loader->prefetch, error) < 0)
        return error->code;
    struct description *replaced = malloc(sizeof(*replaced));
    if (!replaced)
        return fail_no_memory(error);
    uint32_t version_before = link->request->order_version;
    link->request->order_version = saved->order_version;
    *replaced = (struct description){TAKE(link->opened), loader->classes, loader->replaced};
    loader->classes = (struct strings){0};

    struct feedd_options waiting = {.timeout_seconds = loader->prefetch.timeout_seconds};
    if (recovery_connect(&loader->recovery, &waiting, error) < 0 ||
        find_difference(loader, saved, error) < 0 || loader_copy_classes(loader, error) < 0) {
        link_drop(link, loader->prefetch.consumer_stream);
        wire_message_cleanup(&link->opened);
        strings_cleanup(&loader->classes);
        link->opened = replaced->opened;
        loader->classes = replaced->classes;
        link->request->order_version = version_before;
        free(replaced);
        return error->code;
    }
    loader->replaced = replaced;
    loader->plan.samples = dataset_of(loader)->samples;
    loader->plan.epoch_size = epoch_size_of(loader);
    plan_restart(&loader->plan, saved->position);
    return 0;
}

static int match(struct feedd_loader *loader, const struct feedd_state *saved, struct error *error)
{
    if (saved->order_version != dataset_of(loader)->order_version)
        return reopen_for(loader, saved, error);
    return find_difference(loader, saved, error);
}

int feedd_loader_load(struct feedd_loader *loader, const struct feedd_state *state)
{
    int result = loader_check_process(loader);
    if (result < 0)
        return result;
    struct error error;
    struct feedd_state saved = {0};
    if (sized_read(&saved, sizeof(saved), state, &error) < 0 || match(loader, &saved, &error) < 0) {
        error_prefix(&error, "cannot resume from this state");
        return publish(&error);
    }
    struct place place = {saved.epoch, saved.position};
    loader_move(loader, place);
    loader->cursor.loaded = place;
    loader->cursor.has_loaded = true;
    return 0;
}
