#include "client/feedctl/doctor/explain_object_store.h"

#include <math.h>

#include "common/util.h"

/* A request of this size takes a store about as long to send as to begin. */
#define WORTHWHILE_REQUEST (4.0 * MIB)
#define MAX_SUGGESTED_BLOCK 4096

static void describe_requests(const struct figures *f, struct finding *finding)
{
    add_evidence(
        finding,
        "The store gives %.1f MB/s, in %.0f requests a second of %.1f kB. Each takes "
        "%.0f ms, %.0f of them until its first byte, with %.0f in flight.",
        share_of(f->fetched_bytes, f->seconds) / MB, share_of(f->fetches, f->seconds),
        share_of(f->fetched_bytes, f->fetches) / KB, MS * share_of(f->fetch_seconds, f->fetches),
        MS * share_of(f->first_byte_seconds, f->fetches), share_of(f->fetch_seconds, f->seconds));
}

/* Blocks help only samples that the cache does not keep, since it fetches large pieces anyway. */
static void suggest_larger_requests(const struct figures *f, struct finding *finding)
{
    double sample_bytes = MAX(share_of(f->bytes_read, f->samples), 1);
    double block = MIN(exp2(ceil(log2(WORTHWHILE_REQUEST / sample_bytes))), MAX_SUGGESTED_BLOCK);
    if (f->unkept_bytes > 0 && f->shuffle_block > 0 && f->shuffle_block < block)
        add_remedy(finding, "For shards, pass shuffle_block=%.0f: neighbours then share a request.",
                   block);
    if (share_of(f->fetched_bytes, f->fetches) < MIB)
        add_remedy(finding, "If each sample is an object, pack them into WebDataset shards.");
}

static void suggest_warming(const struct figures *f, struct finding *finding)
{
    if (f->unkept_bytes == 0)
        add_remedy(finding, "What is fetched is kept, so later epochs are faster, and feedctl "
                            "cache warm fetches it before the job starts.");
}

void explain_stuck_store(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The daemon has finished no sample for %.1f s. The object store owes it %.0f "
                 "replies, and gave %.1f MB.",
                 f->no_progress_seconds, f->fetches_in_flight, f->fetched_bytes / MB);
    add_remedy(finding, "See whether the store answers from this node, and through any proxy. The "
                        "loader retries, and raises the cause before its timeout= is over.");
}

void explain_store_throttling(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The store refused %.0f of %.0f requests with 429 or 503, and retries waited "
                 "%.1f s in all.",
                 f->throttled_fetches, f->fetches, f->backoff_seconds);
    describe_requests(f, finding);
    suggest_larger_requests(f, finding);
    add_remedy(finding, "Ask for a higher rate limit, or spread the objects over more prefixes.");
    suggest_warming(f, finding);
}

void explain_store_errors(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "%.0f of %.0f requests failed or stalled, and retries waited %.1f s in all.",
                 f->retried_fetches - f->throttled_fetches, f->fetches, f->backoff_seconds);
    add_remedy(finding, "Check the store's health, and any proxy or gateway on the way.");
    suggest_warming(f, finding);
}

void explain_small_cache(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "The disk cache did not keep %.0f%% of the bytes read, so each epoch fetches "
                 "them again. The dataset has %.3g GB.",
                 PERCENT * MIN(share_of(f->unkept_bytes, f->bytes_read), 1), f->dataset_bytes / GB);
    add_remedy(finding, "Raise cache_size in feedd.conf, with cache_dir on a local disk that has "
                        "the room, and leave staging=True. feedctl cache warm then fills it.");
    suggest_larger_requests(f, finding);
}

void explain_network_latency(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_requests(f, finding);
    suggest_larger_requests(f, finding);
    add_remedy(finding, "Raise prefetch= from %.0f, or train in the store's own region.",
               f->prefetch);
    suggest_warming(f, finding);
}

void explain_network_bandwidth(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    describe_requests(f, finding);
    add_remedy(finding, "Use a faster link or the store's own region, or store fewer bytes for "
                        "each sample.");
    suggest_warming(f, finding);
}
