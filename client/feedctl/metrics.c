/* feedctl metrics. */
#include "metrics/metrics.h"

#include "client/feedctl/feedctl.h"

/* As {"NAME": {"type", "help", "samples": [{"name", "labels", "value"}]}}. */
struct json_sink {
    json_t *families, *samples; /* `samples` belongs to the last family */
    bool lacked_memory;
};

static void add_family(void *context, const char *name, const char *type, const char *help)
{
    struct json_sink *sink = context;
    json_t *family = json_pack("{s:s, s:s, s:[]}", "type", type, "help", help, "samples");
    sink->lacked_memory |= json_object_set_new(sink->families, name, family) < 0;
    sink->samples = json_object_get(json_object_get(sink->families, name), "samples");
}

static void add_sample(void *context, const char *name, const struct labels *labels, double value)
{
    struct json_sink *sink = context;
    json_t *object = json_object();
    for (const struct label *label = labels->items; label < labels->items + labels->count; label++)
        sink->lacked_memory |=
            json_object_set_new(object, label->name, json_string(label_value(label))) < 0;
    /* Reals are printed to nine digits, which would round a count of bytes. */
    bool is_whole = value >= 0 && value < 0x1p63 && value == (double)(json_int_t)value;
    json_t *number = is_whole ? json_integer((json_int_t)value) : json_real(value);
    json_t *sample = json_pack("{s:s, s:o, s:o?}", "name", name, "labels", object, "value", number);
    sink->lacked_memory |= json_array_append_new(sink->samples, sample) < 0;
}

static json_t *metrics_json(const Wire__Status *status)
{
    json_auto_t *families = json_object();
    struct json_sink sink = {.families = families};
    int result = metrics_walk(status, true, &(struct metrics_sink){add_family, add_sample, &sink});
    return result < 0 || sink.lacked_memory ? NULL : json_incref(families);
}

int show_metrics(const Wire__Status *status, bool as_json)
{
    if (as_json)
        return print_json(metrics_json(status));
    return metrics_write_text(status, true, stdout) < 0
               ? complain("out of memory", "", EXIT_FAILURE)
               : EXIT_SUCCESS;
}
