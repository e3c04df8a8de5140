#include "client/feedctl/tune/report.h"

#include <string.h>

#include "client/feedctl/tune/document.h"
#include "common/text.h"
#include "common/util.h"

/* The table of trials, for the terminal and the report alike. */

#define REMARK (TABLE_COLUMNS - 1)

const char *const table_titles[TABLE_COLUMNS] = {
    "", "samples/s", "spread", "stall", "p50 ms", "p99 ms", "epoch ms", "CPUs", "MiB", "free", ""};

#define FILL(row, column, ...) snprintf((row)->cells[column], sizeof((row)->cells[0]), __VA_ARGS__)

static const char *remark_on(unsigned broken)
{
    if (broken & BREAKS_BUDGET)
        return "no room";
    if (broken & BREAKS_SWAP)
        return "swaps";
    if (broken & BREAKS_HEADROOM)
        return "low memory";
    return broken ? "long waits" : "";
}

struct table_row *table_add(struct table *table, const struct trial *trial,
                            const struct limits *limits)
{
    struct table_row *row = &table->rows[table->count++];
    const struct score *score = &trial->score;
    struct outcome outcome = score_outcome(score);
    if (trial->kind == RUN_WARM) {
        setting_describe(&trial->setting, row->cells[0]);
        FILL(row, REMARK, "%s", remark_on(limits_broken(limits, &outcome)));
    } else {
        FILL(row, 0, "%s", trial->kind == RUN_COLD ? "cold" : "flat out");
    }
    if (outcome.was_refused)
        return row;
    FILL(row, 1, "%.0f", outcome.rate);
    FILL(row, 2, "%.1f%%", 100 * outcome.spread);
    FILL(row, 3, "%.1f%%", 100 * score_stall_ratio(score));
    FILL(row, 4, "%.1f", 1e3 * score_wait_quantile(score, 0.5));
    FILL(row, 5, "%.1f", 1e3 * outcome.wait_p99_seconds);
    if (score->has_epoch_gap)
        FILL(row, 6, "%.1f", 1e3 * score->epoch_gap_seconds);
    FILL(row, 7, "%.1f", score_busy_cpus(score));
    FILL(row, 8, "%.0f", (double)score->memory_bytes / MIB);
    FILL(row, 9, "%.0f%%", 100 * outcome.headroom);
    return row;
}

void table_add_sweep(struct table *table, const struct sweep *sweep, const struct limits *limits)
{
    for (const struct stage *stage = sweep->stages; stage < sweep->stages + STAGES; stage++) {
        if (stage->count == 1 && stage != sweep->stages)
            continue; /* this stage only repeats the previous choice */
        for (size_t i = 0; i < stage->count; i++) {
            struct table_row *row = table_add(table, &stage->trials[i], limits);
            row->section = i == 0 ? stage->name : NULL;
            row->is_chosen = &stage->trials[i] == stage->chosen;
        }
    }
    const struct trial *const others[] = {&sweep->cold, &sweep->flat_out};
    const char *section = "the choice";
    for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
        if (others[i]->score.runs)
            table_add(table, others[i], limits)->section = TAKE(section);
    }
}

void table_print(const struct table *table)
{
    int widths[TABLE_COLUMNS];
    for (size_t column = 0; column < TABLE_COLUMNS; column++) {
        size_t width = strlen(table_titles[column]);
        for (size_t i = 0; i < table->count; i++)
            width = MAX(width, strlen(table->rows[i].cells[column]));
        widths[column] = (int)width;
    }
    printf("  %*s", widths[0], "");
    for (size_t column = 1; column < REMARK; column++)
        printf("  %*s", widths[column], table_titles[column]);
    putchar('\n');
    for (const struct table_row *row = table->rows; row < table->rows + table->count; row++) {
        if (row->section)
            puts(row->section);
        printf("%c %-*s", row->is_chosen ? '>' : ' ', widths[0], row->cells[0]);
        for (size_t column = 1; column < REMARK; column++)
            printf("  %*s", widths[column], *row->cells[column] ? row->cells[column] : "-");
        printf("%s%s\n", *row->cells[REMARK] ? "  " : "", row->cells[REMARK]);
    }
}

/* Findings for a terminal, and as JSON. */

void print_sentences(const struct strings *sentences)
{
    for (size_t i = 0; i < sentences->count; i++) {
        AUTO_FREE char *text = text_escaped(sentences->items[i]);
        printf("%s%s\n", i ? "" : "\n", text ?: "");
    }
}

void findings_print(const struct findings *findings)
{
    const char *title;
    json_t *value;
    json_object_foreach (findings->conditions, title, value)
        printf("%-16s%s\n", title, json_string_value(value));
    putchar('\n');
    struct table table = {0};
    table_add_sweep(&table, &findings->sweep, &findings->bench->plan->limits);
    table_print(&table);
    putchar('\n');
    for (const struct fault_check *check = findings->faults;
         check < findings->faults + FAULT_CHECKS; check++) {
        char text[2048];
        printf("%-16s%s: %s\n", check->title, check->passed ? "passed" : "failed",
               text_escape(text, sizeof(text), check->outcome.text));
    }
    print_sentences(&findings->caveats);
    print_sentences(&findings->verdict);
}

json_t *sentences_json(const struct strings *sentences)
{
    json_t *json = json_array();
    for (size_t i = 0; i < sentences->count; i++)
        json_array_append_new(json, document_text(sentences->items[i]));
    return json;
}

static json_t *trial_json(const struct trial *trial, const struct limits *limits)
{
    struct outcome outcome = score_outcome(&trial->score);
    char broken[256];
    limits_explain(limits, &outcome, broken, sizeof(broken));
    const char *why = trial->refusal.code ? trial->refusal.text : broken;
    return json_pack("{s:o, s:o, s:o}", "setting", setting_json(&trial->setting), "measured",
                     score_json(&trial->score), "unfit", *why ? document_text(why) : json_null());
}

static json_t *stages_json(const struct sweep *sweep, const struct limits *limits)
{
    json_t *json = json_object();
    for (const struct stage *stage = sweep->stages; stage < sweep->stages + STAGES; stage++) {
        json_t *trials = json_array();
        for (size_t i = 0; i < stage->count; i++)
            json_array_append_new(trials, trial_json(&stage->trials[i], limits));
        json_object_set_new(json, stage->name, trials);
    }
    return json;
}

static json_t *faults_json(const struct fault_check *checks)
{
    json_t *json = json_object();
    for (const struct fault_check *check = checks; check < checks + FAULT_CHECKS; check++)
        json_object_set_new(json, check->key,
                            json_pack("{s:b, s:o}", "passed", check->passed, "detail",
                                      document_text(check->outcome.text)));
    return json;
}

json_t *findings_json(const struct findings *findings)
{
    const struct sweep *sweep = &findings->sweep;
    const struct tune_plan *plan = findings->bench->plan;
    return json_pack(
        "{s:b, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:f, s:o, s:O}", "fits", sweep->fits, "choice",
        trial_json(sweep->chosen, &plan->limits), "cold", score_json(&sweep->cold.score),
        "flat_out", score_json(&sweep->flat_out.score), "stages", stages_json(sweep, &plan->limits),
        "faults", faults_json(findings->faults), "verdict", sentences_json(&findings->verdict),
        "caveats", sentences_json(&findings->caveats), "step_seconds", plan->limits.step_seconds,
        "plan", tune_plan_json(plan), "conditions", findings->conditions);
}
