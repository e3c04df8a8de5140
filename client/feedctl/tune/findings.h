/* All that one `feedctl tune` has found, and the ways to show it. */
#pragma once

#include "client/feedctl/tune/faults.h"
#include "client/feedctl/tune/sweep.h"

/* Strings are unescaped: escape them for display. */
struct findings {
    const struct bench *bench;
    struct sweep sweep;
    struct fault_check faults[FAULT_CHECKS];
    json_t *conditions;
    struct strings verdict; /* the first sentence is the headline */
    struct strings caveats;
};

/* report.c */
void findings_print(const struct findings *findings);
json_t *findings_json(const struct findings *findings);

/* Prints a blank line, then each sentence, escaped, on its own line. */
void print_sentences(const struct strings *sentences);
json_t *sentences_json(const struct strings *sentences);

/* report_html.c. Only an earlier report is ever replaced. */
int report_check_path(const char *path, struct error *error);
int report_write(const struct findings *findings, const char *path, struct error *error);
