/* What a loader's view of a mirror does alike for files and for objects. */
#include "store/mirror/internal.h"
#include "store/mirror/mirror.h"

int mirror_store_new(const struct store_ops *ops, struct store *lower, struct mirror *mirror,
                     const struct mirror_options *options, struct store **created,
                     struct error *error)
{
    struct mirror_store *view = malloc(sizeof(*view));
    if (!view) {
        mirror_leave(mirror);
        return fail_no_memory(error);
    }
    *view = (struct mirror_store){{ops, .references = 1, .makes_local_copies = true},
                                  store_retain(lower),
                                  mirror,
                                  options->opened_ns};
    *created = &view->store;
    return 0;
}

int mirror_store_stat(struct store *store, const char *path, struct file_status *status)
{
    struct store *lower = mirror_store_of(store)->lower;
    return lower->ops->stat(lower, path, status);
}

int mirror_store_list(struct store *store, const char *path, struct store_listing *listing)
{
    struct store *lower = mirror_store_of(store)->lower;
    return lower->ops->list(lower, path, listing);
}

void mirror_store_free(struct store *store)
{
    struct mirror_store *view = mirror_store_of(store);
    mirror_leave(view->mirror);
    store_free(view->lower);
    free(view);
}

void mirror_flush(struct store *store)
{
    mirror_publish_all(mirror_store_of(store)->mirror);
}
