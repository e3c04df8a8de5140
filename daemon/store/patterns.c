#include "store/patterns.h"

#include <string.h>

#include "common/patterns.h"
#include "store/file.h"

static int exists(void *store, const char *path, size_t length, struct error *error)
{
    return path_exists(store, path, length, error);
}

static int offer(void *matches, const struct store_entry *entry)
{
    return glob_matches_offer(matches, entry->name);
}

static int list(void *context, const char *folder, struct glob_matches *matches,
                struct error *error)
{
    struct store *store = context;
    struct store_listing listing = {offer, .context = matches};
    int result = store->ops->list(store, folder, &listing);
    if (result >= 0 || result == -ENOENT || result == -ENOTDIR || result == -EMEDIUMTYPE)
        return 0;
    return fail(error, storage_errno(-result), "cannot list %s: %s", folder, strerror(-result));
}

int pattern_expand(struct store *store, const char *pattern, struct strings *paths,
                   struct error *error)
{
    return pattern_expand_in((struct pattern_files){exists, list, store}, pattern, paths, error);
}
