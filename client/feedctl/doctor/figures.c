#include "client/feedctl/doctor/figures.h"

#include <math.h>

#include "common/util.h"
#include "proto/monitor.h"

#define LARGEST_AMOUNT 1e20 /* over any 64-bit count */
#define LARGEST_EXACT 0x1p53

#define AT(member) offsetof(struct figures, member)
#define NAMED(member) #member, AT(member)

/* Stored reports lack newly added figures, so a new figure must allow "unknown". */
static const struct figure {
    const char *name;
    size_t offset;
    enum {
        AMOUNT,
        AMOUNT_OR_UNKNOWN,
        ANY
    } kind;
} table[] = {
    {NAMED(job), AMOUNT},
    {NAMED(process), AMOUNT},
    {NAMED(rank), AMOUNT},
    {NAMED(ranks), AMOUNT},
    {NAMED(seconds), AMOUNT},
    {NAMED(steps), AMOUNT},
    {NAMED(wait_seconds), AMOUNT},
    {NAMED(gpu_busy_wait_seconds), AMOUNT},
    {NAMED(client_seconds), AMOUNT},
    {NAMED(step_seconds), AMOUNT},
    {NAMED(wait_p50_seconds), AMOUNT},
    {NAMED(wait_p99_seconds), AMOUNT},
    {NAMED(longest_wait_seconds), AMOUNT},
    {NAMED(mean_ready_batches), AMOUNT},
    {NAMED(epoch_gaps), AMOUNT},
    {NAMED(epoch_gap_seconds), AMOUNT},
    {NAMED(opening), AMOUNT},
    {NAMED(no_progress_seconds), AMOUNT},
    {NAMED(samples), AMOUNT},
    {NAMED(cached_read_seconds), AMOUNT},
    {NAMED(decode_seconds), AMOUNT},
    {NAMED(transform_seconds), AMOUNT},
    {NAMED(collate_seconds), AMOUNT},
    {NAMED(slow_samples), AMOUNT},
    {NAMED(slow_seconds), AMOUNT},
    {NAMED(reads), AMOUNT},
    {NAMED(bytes_read), AMOUNT},
    {NAMED(read_seconds), AMOUNT},
    {NAMED(storage_reads), AMOUNT},
    {NAMED(storage_bytes), AMOUNT},
    {NAMED(storage_seconds), AMOUNT},
    {NAMED(bytes_copied), AMOUNT},
    {NAMED(copy_seconds), AMOUNT},
    {NAMED(batch_size), AMOUNT},
    {NAMED(batch_bytes), AMOUNT},
    {NAMED(prefetch), AMOUNT},
    {NAMED(dataset_bytes), AMOUNT},
    {NAMED(direct_io), AMOUNT},
    {NAMED(staged), AMOUNT},
    {NAMED(caches_pixels), AMOUNT},
    {NAMED(uploads), AMOUNT},
    {NAMED(augments), AMOUNT},
    {"gain_0", AT(gain[0]), ANY},
    {"gain_1", AT(gain[1]), ANY},
    {"gain_2", AT(gain[2]), ANY},
    {"bias_0", AT(bias[0]), ANY},
    {"bias_1", AT(bias[1]), ANY},
    {"bias_2", AT(bias[2]), ANY},
    {NAMED(workers), AMOUNT},
    {NAMED(busy_workers), AMOUNT},
    {NAMED(workers_on_other_jobs), AMOUNT},
    {NAMED(memory_bytes_per_second), AMOUNT},
    {NAMED(remote_page_share), AMOUNT},
    {NAMED(has_remote_workers), AMOUNT},
    {NAMED(engine_workers), AMOUNT},
    {NAMED(engine_busy_workers), AMOUNT},
    {NAMED(engine_busy_cpus), AMOUNT_OR_UNKNOWN},
    {NAMED(usable_cpus), AMOUNT_OR_UNKNOWN},
    {NAMED(cpu_quota), AMOUNT_OR_UNKNOWN},
    {NAMED(throttled_share), AMOUNT_OR_UNKNOWN},
    {NAMED(usable_bytes), AMOUNT_OR_UNKNOWN},
    {NAMED(disk_bytes_per_second), AMOUNT_OR_UNKNOWN},
    {NAMED(refaulted_bytes_per_second), AMOUNT_OR_UNKNOWN},
    {NAMED(busiest_cpu_share), AMOUNT_OR_UNKNOWN},
    {NAMED(steal_share), AMOUNT_OR_UNKNOWN},
    {NAMED(gpu_idle_share), AMOUNT_OR_UNKNOWN},
    {NAMED(num_workers), AMOUNT_OR_UNKNOWN},
    {NAMED(persistent_workers), AMOUNT_OR_UNKNOWN},
    {NAMED(images), AMOUNT_OR_UNKNOWN},
    {NAMED(recorded_images), AMOUNT_OR_UNKNOWN},
    {NAMED(real_images), AMOUNT_OR_UNKNOWN},
    {NAMED(samples_without_daemon), AMOUNT_OR_UNKNOWN},
    {NAMED(fetches), AMOUNT_OR_UNKNOWN},
    {NAMED(fetched_bytes), AMOUNT_OR_UNKNOWN},
    {NAMED(fetch_seconds), AMOUNT_OR_UNKNOWN},
    {NAMED(first_byte_seconds), AMOUNT_OR_UNKNOWN},
    {NAMED(fetches_in_flight), AMOUNT_OR_UNKNOWN},
    {NAMED(retried_fetches), AMOUNT_OR_UNKNOWN},
    {NAMED(throttled_fetches), AMOUNT_OR_UNKNOWN},
    {NAMED(backoff_seconds), AMOUNT_OR_UNKNOWN},
    {NAMED(unkept_bytes), AMOUNT_OR_UNKNOWN},
    {NAMED(shuffle_block), AMOUNT_OR_UNKNOWN},
};

_Static_assert(sizeof(struct figures) == ARRAY_SIZE(table) * sizeof(double), "each has a row");

static double *place_of(const struct figures *figures, const struct figure *figure)
{
    return (double *)((char *)figures + figure->offset);
}

void figures_init(struct figures *figures)
{
    for (const struct figure *figure = table; figure < table + ARRAY_SIZE(table); figure++)
        *place_of(figures, figure) = figure->kind == AMOUNT ? 0 : NAN;
}

json_t *figure_json(double value)
{
    if (!isfinite(value))
        return json_null();
    bool is_whole = fabs(value) < LARGEST_EXACT && value == (double)(json_int_t)value;
    return is_whole ? json_integer((json_int_t)value) : json_real(value);
}

json_t *figures_json(const struct figures *figures)
{
    json_t *json = json_object();
    for (const struct figure *figure = table; figure < table + ARRAY_SIZE(table); figure++)
        json_object_set_new(json, figure->name, figure_json(*place_of(figures, figure)));
    return json;
}

int figures_from_json(const json_t *json, struct figures *figures, struct error *error)
{
    for (const struct figure *figure = table; figure < table + ARRAY_SIZE(table); figure++) {
        const json_t *given = json_object_get(json, figure->name);
        bool is_unknown = (!given || json_is_null(given)) && figure->kind != AMOUNT;
        double value = is_unknown ? NAN : json_number_value(given);
        if (!is_unknown && !json_is_number(given))
            return fail(error, EINVAL, "the figure '%s' is %s", figure->name,
                        given ? "not a number" : "missing");
        if (figure->kind != ANY && (value < 0 || value > LARGEST_AMOUNT))
            return fail(error, EINVAL, "the figure '%s' cannot be %g", figure->name, value);
        *place_of(figures, figure) = value;
    }
    return 0;
}

bool figures_are_of_recording(const struct figures *f)
{
    return !isnan(f->num_workers);
}

double figures_recording_share(const struct figures *f, double images)
{
    return images > 0 ? recording_share(images, f->images, f->samples) : 0;
}

double figures_total_seconds(const struct figures *f)
{
    return f->wait_seconds + f->client_seconds + f->step_seconds;
}

double figures_idle_wait_seconds(const struct figures *f)
{
    return MAX(f->wait_seconds - f->gpu_busy_wait_seconds, 0);
}

double figures_lost_seconds(const struct figures *f)
{
    return figures_idle_wait_seconds(f) + f->client_seconds;
}

double figures_stall_ratio(const struct figures *f)
{
    return share_of(figures_lost_seconds(f), figures_total_seconds(f));
}

double figures_worker_seconds(const struct figures *f)
{
    return f->cached_read_seconds + f->decode_seconds + f->transform_seconds + f->collate_seconds;
}

double figures_memory_bytes(const struct figures *f)
{
    return 2 * (f->bytes_read + share_of(f->samples, f->batch_size) * f->batch_bytes);
}

double figures_reads_in_flight(const struct figures *f)
{
    return share_of(f->storage_seconds, f->seconds);
}

double figures_cpu_share(const struct figures *f)
{
    double wanted = MIN(f->engine_busy_workers, f->usable_cpus);
    return wanted > 0 ? f->engine_busy_cpus / wanted : NAN;
}
