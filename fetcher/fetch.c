#include "fetcher/fetch.h"

#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/url.h"
#include "fetcher/credentials/credentials.h"
#include "fetcher/stores/stores.h"

static void prepare_process(void)
{
    /* A trainer may have left any signal blocked or ignored. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = MAX(files.rlim_cur, MIN(files.rlim_max, 4096));
        setrlimit(RLIMIT_NOFILE, &files);
    }
    /* libcurl allocates a receive buffer for each transfer, which must not cost new pages. */
    mallopt(M_MMAP_THRESHOLD, (int)(4 * MIB));
    mallopt(M_TRIM_THRESHOLD, (int)(128 * MIB));
    srand48((long)now_ns() ^ getpid());
}

struct event_base *fetch_init(const struct fetch_options *options, struct error *error)
{
    prepare_process();
    struct event_base *base = event_base_new();
    if (!base) {
        error_format(error, -EIO, "cannot make an event loop: %m");
        return NULL;
    }
    credentials_init(base, &options->credentials_command);
    return requests_init(base, options->patience_ns, error) < 0 ? NULL : base;
}

static const struct request_ops *store_of(const char *url)
{
    if (is_web_url(url))
        return &web_store;
    if (strncmp(url, "s3://", 5) == 0)
        return &s3_store;
    if (strncmp(url, "gs://", 5) == 0)
        return &gcs_store;
    return strncmp(url, "hf://", 5) == 0 ? &hub_store : NULL;
}

static void on_end_found(struct job *job)
{
    job->kind = JOB_READ;
    if (!job->error.code && (job->object.is_folder || job->object.size > job->offset))
        error_format(&job->error, -EIO, "the server refuses a range that is within the object");
    job->done(job);
}

static void on_answer(struct job *job)
{
    /* A read past the end succeeds with no bytes, but needs the object's size and version. */
    if (job->error.code == -ERANGE) {
        job->kind = JOB_STAT;
        job->on_answer = on_end_found;
        request_start(job, store_of(job->url));
        return;
    }
    const char *next_page = job->listing.next_page;
    if (!job->error.code && job->page && next_page && strcmp(job->page, next_page) == 0)
        error_format(&job->error, -EIO, "the server's listing does not advance");
    job->done(job);
}

void fetch_start(struct job *job)
{
    const struct request_ops *store = store_of(job->url);
    if (!store) {
        error_format(&job->error, -EINVAL, "only these URLs can be fetched: " URL_SCHEMES);
        job->done(job);
        return;
    }
    job->on_answer = on_answer;
    request_start(job, store);
}
