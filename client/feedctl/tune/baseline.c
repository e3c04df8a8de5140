#include "client/feedctl/tune/baseline.h"

#include <string.h>
#include <sys/stat.h>

#include "client/feedctl/tune/document.h"
#include "client/feedctl/tune/whole_file.h"
#include "common/text.h"
#include "common/util.h"

/* daemon/engine/baseline.c reads these files too. */
#define FORMAT "feedd-baseline"
#define VERSION 1
#define MAX_SIZE (16 * MIB) /* that a loader takes */
#define MAX_FIGURE 1e15

static int parse_measured(const json_t *json, struct accepted *accepted, struct error *error)
{
    struct outcome *outcome = &accepted->outcome;
    if (document_number(json, "samples_per_second", 1e-6, MAX_FIGURE, &outcome->rate, error) < 0 ||
        document_number(json, "spread", 0, MAX_FIGURE, &outcome->spread, error) < 0 ||
        document_number(json, "wait_p99_seconds", 0, MAX_FIGURE, &outcome->wait_p99_seconds,
                        error) < 0)
        return error->code;
    return document_number(json, "step_seconds", 0, MAX_SECONDS,
                           &accepted->plan.limits.step_seconds, error);
}

static int parse(struct accepted *accepted, const char *path, struct error *error)
{
    const json_t *json = accepted->json;
    if (document_check_format(json, FORMAT, VERSION, error) < 0)
        return error->code;
    static const char *const parts[] = {"measured", "setting", "plan", "spec", "conditions"};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        if (!json_is_object(json_object_get(json, parts[i])))
            return document_refuse(json, parts[i], "an object", error);
    }
    if (spec_parse(&accepted->spec, json_object_get(json, "spec"), path, error) < 0)
        return error_prefix(error, "spec");
    if (tune_plan_parse(json_object_get(json, "plan"), &accepted->plan, error) < 0)
        return error_prefix(error, "plan");
    if (setting_parse(json_object_get(json, "setting"), &accepted->setting, error) < 0)
        return error_prefix(error, "setting");
    accepted->plan.prefetch = (struct ladder){{accepted->setting.prefetch}, 1};
    if (parse_measured(json_object_get(json, "measured"), accepted, error) < 0)
        return error_prefix(error, "measured");
    return 0;
}

int baseline_load(struct accepted *accepted, const char *path, struct error *error)
{
    if (document_load(path, &accepted->json, error) < 0)
        return error->code;
    return parse(accepted, path, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

void accepted_cleanup(struct accepted *accepted)
{
    json_decref(accepted->json);
    spec_cleanup(&accepted->spec);
}

static bool exists(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

int baseline_check_path(const char *path, struct error *error)
{
    json_auto_t *json = NULL;
    if (exists(path) && (document_load(path, &json, error) < 0 ||
                         document_check_format(json, FORMAT, INT32_MAX, error) < 0))
        return fail(error, EEXIST, "%s exists and is no baseline: give another --accept", path);
    return whole_file_check_writable(path, error);
}

static char *baseline_text(const struct findings *findings)
{
    const struct bench *bench = findings->bench;
    const struct trial *chosen = findings->sweep.chosen;
    json_t *measured = score_json(&chosen->score);
    json_object_set_new(measured, "step_seconds", json_real(bench->plan->limits.step_seconds));
    json_auto_t *json = json_pack(
        "{s:s, s:i, s:I, s:I, s:o, s:o, s:o, s:O, s:O}", "format", FORMAT, "version", VERSION,
        "dataset_samples", (json_int_t)bench_stream(bench)->setup->dataset_samples, "batch_size",
        (json_int_t)bench->spec->options.batch_size, "setting", setting_json(&chosen->setting),
        "measured", measured, "plan", tune_plan_json(bench->plan), "conditions",
        findings->conditions, "spec", bench->spec->json);
    AUTO_FREE char *text = json_dumps(json, JSON_INDENT(2));
    return text ? text_format("%s\n", text) : NULL;
}

/* Replaces the baseline atomically with `text`, and keeps the old one as `path`.previous. */
static int replace(const char *path, const char *text, size_t size, struct error *error)
{
    AUTO_FREE char *previous = text_format("%s.previous", path), *old = NULL;
    AUTO(draft) struct draft draft = {0};
    size_t old_size = 0;
    if (!previous)
        return fail_no_memory(error);
    if ((exists(path) && whole_file_read(path, &old, &old_size, error) < 0) ||
        whole_file_draft(path, text, size, &draft, error) < 0)
        return error->code;
    if (old && whole_file_write(previous, old, old_size, error) < 0)
        return error->code;
    int result = whole_file_publish(&draft, error);
    free(TAKE(draft.temporary)); /* a draft that could not be published may be the only copy */
    return result;
}

int baseline_save(const struct findings *findings, const char *path, struct error *error)
{
    AUTO_FREE char *text = baseline_text(findings);
    if (!text)
        return fail_no_memory(error);
    if (strlen(text) >= MAX_SIZE)
        return fail(error, EFBIG,
                    "the baseline would be over 16 MiB: list the files in a manifest");
    return baseline_check_path(path, error) ?: replace(path, text, strlen(text), error);
}

int baseline_roll_back(const char *path, struct accepted *restored, struct error *error)
{
    AUTO_FREE char *previous = text_format("%s.previous", path), *text = NULL;
    size_t size;
    if (!previous)
        return fail_no_memory(error);
    if (!exists(previous))
        return fail(error, ENOENT, "there is nothing to roll back to: %s does not exist", previous);
    if (baseline_load(restored, previous, error) < 0 ||
        whole_file_read(previous, &text, &size, error) < 0)
        return error->code;
    return replace(path, text, size, error);
}
