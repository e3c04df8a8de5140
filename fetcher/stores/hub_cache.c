#include "fetcher/stores/hub_cache.h"

#include "common/cleanup.h"
#include "common/text.h"
#include "fetcher/names.h"

#define MAX_FILES 32768 /* a link has a kilobyte or two */

static struct names revisions, files;
static TAILQ_HEAD(, hub_file) idle_files = TAILQ_HEAD_INITIALIZER(idle_files); /* oldest first */

bool lookup_claim(struct lookup *lookup, struct request *request)
{
    if (lookup->asker && lookup->asker != request) {
        request_wait(request, &lookup->waiters);
        return false;
    }
    lookup->asker = request;
    return true;
}

void lookup_release(struct lookup *lookup, const struct request *request, const struct error *error)
{
    if (lookup->asker != request)
        return;
    lookup->asker = NULL;
    waiters_wake(&lookup->waiters, error);
}

struct hub_revision *hub_revision_of(const struct hub_url *url)
{
    AUTO_FREE char *name = text_format("%s/%s@%s", url->kind, url->repo, url->revision);
    return name ? names_add(&revisions, name, sizeof(struct hub_revision)) : NULL;
}

struct hub_file *hub_file_take(const char *url)
{
    struct hub_file *file = names_find(&files, url);
    if (file && file->users == 0)
        TAILQ_REMOVE(&idle_files, file, idle_link);
    if (!file && !(file = names_add(&files, url, sizeof(*file))))
        return NULL;
    file->users++;
    return file;
}

void hub_file_release(struct hub_file *file)
{
    if (--file->users > 0)
        return;
    TAILQ_INSERT_TAIL(&idle_files, file, idle_link);
    if (files.count > MAX_FILES) {
        struct hub_file *oldest = TAILQ_FIRST(&idle_files);
        TAILQ_REMOVE(&idle_files, oldest, idle_link);
        free(oldest->link);
        names_remove(&files, oldest);
    }
}
