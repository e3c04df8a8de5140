#include "engine/report.h"

#include <string.h>

#include "base/log.h"
#include "common/text.h"
#include "common/util.h"
#include "proto/channel.h"

static void fault_clear(struct fault *fault)
{
    free(fault->text);
    free(fault->path);
    *fault = (struct fault){0};
}

static struct fault fault_from(uint32_t row, const char *path, const struct error *error)
{
    AUTO_FREE char *text = text_format("%s%s%s", path ? path : "", path ? ": " : "", error->text);
    return (struct fault){row, error->code, text ? text_escaped(text) : NULL,
                          path ? strdup(path) : NULL};
}

void report_fatal(struct report *report, uint32_t row, const char *path, const struct error *error)
{
    if (error->code != -ECANCELED)
        log_error(error, "%s", path ?: "a batch failed");
    pthread_mutex_lock(&report->lock);
    if (report->fatal.code == 0 || row < report->fatal.row) {
        fault_clear(&report->fatal);
        report->fatal = fault_from(row, path, error);
    }
    pthread_mutex_unlock(&report->lock);
}

void report_skipped(struct report *report, uint32_t row, const char *path,
                    const struct error *error)
{
    log_error(error, "skipped %s", path ?: "a sample");
    pthread_mutex_lock(&report->lock);
    if (report->skipped_count == 0)
        report->skipped = calloc(REPORT_MAX_SKIPPED, sizeof(*report->skipped));
    if (report->skipped && report->skipped_count < REPORT_MAX_SKIPPED) {
        uint32_t at = report->skipped_count;
        for (; at > 0 && report->skipped[at - 1].row > row; at--)
            report->skipped[at] = report->skipped[at - 1];
        report->skipped[at] = fault_from(row, path, error);
    }
    report->skipped_count++;
    pthread_mutex_unlock(&report->lock);
}

static Wire__Error *describe(const struct fault *fault, Wire__Error *wire)
{
    wire__error__init(wire);
    wire->code = (uint32_t)-fault->code;
    wire->text = fault->text ? fault->text : "the daemon is out of memory";
    wire->path = string_to_wire(fault->path ? fault->path : "");
    return wire;
}

static size_t count_listed(const struct report *report)
{
    return report->skipped ? MIN(report->skipped_count, REPORT_MAX_SKIPPED) : 0;
}

size_t report_pack(struct report *report, uint8_t *buffer, size_t capacity)
{
    Wire__Error fatal, skipped[REPORT_MAX_SKIPPED], *pointers[REPORT_MAX_SKIPPED];
    Wire__Report wire = WIRE__REPORT__INIT;
    wire.error = report->fatal.code ? describe(&report->fatal, &fatal) : NULL;
    wire.skipped_count = report->skipped_count;
    wire.skipped = pointers;
    wire.n_skipped = count_listed(report);
    for (size_t i = 0; i < wire.n_skipped; i++)
        pointers[i] = describe(&report->skipped[i], &skipped[i]);
    /* One error always fits: a path and a text, both escaped, stay under 25 KiB. */
    while (wire.n_skipped > 0 && wire__report__get_packed_size(&wire) > capacity)
        wire.n_skipped--;
    return wire__report__pack(&wire, buffer);
}

void report_clear(struct report *report)
{
    for (size_t i = 0; i < count_listed(report); i++)
        fault_clear(&report->skipped[i]);
    free(TAKE(report->skipped));
    report->skipped_count = 0;
    fault_clear(&report->fatal);
}
