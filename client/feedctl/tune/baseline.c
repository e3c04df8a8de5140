#include "client/feedctl/tune/baseline.h"

#include <string.h>
#include <sys/stat.h>

#include "client/feedctl/tune/document.h"
#include "client/feedctl/tune/summary.h"
#include "common/text.h"
#include "common/util.h"

/*
 * An accepted setting, with all that is needed to measure it again. FILE.previous is the one
 * before.
 */

/* daemon/engine/stats/baseline.c reads these files too. */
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

/* tune --compare: does an accepted setting still hold? */

struct canary {
    const struct accepted *accepted;
    struct bench bench;
    struct trial trial;
    bool holds;
    struct strings verdict, changes, caveats;
};

static void canary_cleanup(struct canary *canary)
{
    bench_cleanup(&canary->bench);
    strings_cleanup(&canary->verdict);
    strings_cleanup(&canary->changes);
    strings_cleanup(&canary->caveats);
}

static int measure(struct canary *canary, struct error *error)
{
    struct bench *bench = &canary->bench;
    struct trial *trial = &canary->trial;
    if (bench_open(bench, error) < 0)
        return error->code;
    if (trial->setting.memory != MEMORY_PAGEABLE && !bench->uploaders[0])
        return fail(error, EINVAL, "the baseline was measured with a GPU, and this run has none");
    if (bench_prime(bench, &trial->setting, error) < 0 ||
        run_in_turns(bench, "canary", trial, 1, error) < 0)
        return error->code;
    if (trial->refusal.code)
        *error = trial->refusal;
    return trial->refusal.code;
}

static int judge(struct canary *canary)
{
    const struct limits *limits = &canary->accepted->plan.limits;
    const struct outcome *was = &canary->accepted->outcome;
    struct outcome is = score_outcome(&canary->trial.score);
    double least = lowest_equal_rate(limits, was);
    char broken[256];
    limits_explain(limits, &is, broken, sizeof(broken));
    canary->holds = is.rate >= least && !*broken;

    struct strings *verdict = &canary->verdict;
    int result = say(verdict, "The baseline %s.", canary->holds ? "holds" : "no longer holds");
    result |= say(verdict,
                  "Each rank gets %.0f samples/s. It was %.0f, and at least %.0f counts as equal.",
                  is.rate, was->rate, least);
    result |= say(verdict, "The p99 wait is %.1f ms. It was %.1f ms.", 1e3 * is.wait_p99_seconds,
                  1e3 * was->wait_p99_seconds);
    if (*broken)
        result |= say(verdict, "It breaks the limits: %s.", broken);
    json_auto_t *conditions = conditions_json(&canary->bench);
    return result |
           conditions_compare(json_object_get(canary->accepted->json, "conditions"), conditions,
                              &canary->changes) |
           summarize_caveats(&canary->bench, &canary->trial, NULL, &canary->caveats);
}

static void print_canary(const struct canary *canary)
{
    struct table table = {0};
    table_add(&table, &canary->trial, &canary->accepted->plan.limits);
    table_print(&table);
    print_sentences(&canary->changes);
    print_sentences(&canary->caveats);
    print_sentences(&canary->verdict);
}

static json_t *canary_json(const struct canary *canary)
{
    return json_pack("{s:b, s:o, s:o, s:O, s:o, s:o, s:o}", "holds", canary->holds, "setting",
                     setting_json(&canary->trial.setting), "measured",
                     score_json(&canary->trial.score), "baseline",
                     json_object_get(canary->accepted->json, "measured"), "verdict",
                     sentences_json(&canary->verdict), "changes", sentences_json(&canary->changes),
                     "caveats", sentences_json(&canary->caveats));
}

int canary_run(const struct accepted *accepted, const struct spec *spec, bool as_json,
               struct error *error)
{
    AUTO(canary)
    struct canary canary = {
        .accepted = accepted,
        .bench = {.spec = spec, .plan = &accepted->plan},
        .trial.setting = accepted->setting,
    };
    if (measure(&canary, error) < 0)
        return error->code;
    if (judge(&canary) < 0)
        return fail_no_memory(error);
    if (as_json)
        return print_json(canary_json(&canary)) == EXIT_SUCCESS && canary.holds;
    print_canary(&canary);
    return canary.holds;
}
