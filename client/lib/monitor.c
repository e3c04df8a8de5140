#include "client/lib/monitor.h"

#include <stdio.h>
#include <string.h>

#include "client/lib/boundary.h"
#include "client/lib/monitor_link.h"
#include "client/lib/request.h"
#include "common/text.h"
#include "common/util.h"

struct monitor {
    struct monitor_link link;
    uint64_t step_began_ns; /* 0 unless the trainer is in a step */
    struct delivery next;
};

struct monitor *monitor_new(const struct monitor_options *options)
{
    char name[256], dataset[1024], job[128], raw_job[sizeof(job)];
    describe_job(raw_job, sizeof(raw_job));
    Wire__OpenMonitor request = WIRE__OPEN_MONITOR__INIT;
    request.name = text_escape(name, sizeof(name), options->name);
    request.dataset = text_escape(dataset, sizeof(dataset), options->dataset);
    request.job = text_escape(job, sizeof(job), raw_job);
    request.rank = options->rank;
    request.world_size = options->world_size;
    request.batch_size = options->batch_size;
    request.num_workers = options->num_workers;
    request.prefetch_factor = options->prefetch_factor;
    request.persistent_workers = options->persistent_workers;
    struct monitor *monitor = calloc(1, sizeof(*monitor));
    if (monitor && monitor_link_init(&monitor->link, &request) < 0)
        monitor_free(TAKE(monitor));
    return monitor;
}

void monitor_free(struct monitor *monitor)
{
    if (!monitor)
        return;
    monitor_link_cleanup(&monitor->link);
    free(monitor);
}

/* A forked child shares the page, which is its parent's to write. */
static bool is_inherited(const struct monitor *monitor)
{
    return monitor->link.process != process_generation();
}

static void begin_wait(struct monitor *monitor)
{
    uint64_t now = now_ns();
    monitor_link_tend(&monitor->link, now);
    struct monitor_page *page = monitor->link.page;
    if (monitor->step_began_ns)
        tally_add_time(&page->tally, TALLY_STEP, now - monitor->step_began_ns);
    monitor->step_began_ns = 0;
    monitor->next.asked_ns = now;
    atomic_store_explicit(&page->waiting_since_ns, now, memory_order_relaxed);
}

/* Returns the time. */
static uint64_t end_wait(struct monitor *monitor)
{
    struct monitor_page *page = monitor->link.page;
    uint64_t now = now_ns(), since_ns = page->waiting_since_ns;
    /* Cleared first, so that the engine never counts the wait twice. */
    page->waiting_since_ns = 0;
    uint64_t waited_ns = since_ns ? now - since_ns : 0; /* another thread may have ended it */
    tally_add_time(&page->tally, TALLY_WAIT, waited_ns);
    monitor->next.stall_ns += waited_ns;
    return now;
}

void monitor_begin_pass(struct monitor *monitor, uint64_t epoch)
{
    if (is_inherited(monitor))
        return;
    monitor->step_began_ns = 0; /* the time since the last pass was no step */
    begin_wait(monitor);
    monitor_set_epoch(monitor, epoch);
    monitor->next.follows_a_pass = monitor->link.page->tally.steps > 0;
}

void monitor_set_epoch(struct monitor *monitor, uint64_t epoch)
{
    if (!is_inherited(monitor))
        monitor->link.page->tally.epoch = monitor->next.epoch = epoch;
}

void monitor_ask(struct monitor *monitor, uint32_t depth)
{
    if (is_inherited(monitor))
        return;
    begin_wait(monitor);
    monitor->next.depth = depth;
}

void monitor_deliver(struct monitor *monitor, uint32_t rows)
{
    if (is_inherited(monitor))
        return;
    struct delivery *next = &monitor->next;
    monitor->step_began_ns = next->given_ns = end_wait(monitor);
    next->rows = rows;
    tally_add_delivery(&monitor->link.page->tally, next);
    *next = (struct delivery){.epoch = next->epoch};
}

void monitor_give_up(struct monitor *monitor)
{
    if (!is_inherited(monitor))
        end_wait(monitor);
}

void monitor_count(struct monitor *monitor, const uint64_t amounts[MONITOR_COUNTERS])
{
    if (is_inherited(monitor))
        return;
    for (size_t i = 0; i < MONITOR_COUNTERS; i++)
        monitor->link.page->counters[i] += amounts[i];
}

/* The end of a path says most about it. */
static const char *end_of(const char *path, size_t size)
{
    size_t length = strlen(path);
    return path + (length < size ? 0 : length - (size - 1));
}

void monitor_blame(struct monitor *monitor, const char *call, const char *file, uint32_t line,
                   uint64_t images)
{
    if (is_inherited(monitor))
        return;
    struct monitor_call_site *sites = monitor->link.page->call_sites;
    call = end_of(call, sizeof(sites->call));
    file = end_of(file, sizeof(sites->file));
    for (struct monitor_call_site *site = sites; site < sites + MONITOR_CALL_SITES; site++) {
        if (site->images == 0) {
            snprintf(site->call, sizeof(site->call), "%s", call);
            snprintf(site->file, sizeof(site->file), "%s", file);
            site->line = line;
        }
        if (site->line == line && strncmp(site->call, call, sizeof(site->call)) == 0 &&
            strncmp(site->file, file, sizeof(site->file)) == 0) {
            site->images += images; /* which publishes a new site to the engine */
            return;
        }
    }
}
