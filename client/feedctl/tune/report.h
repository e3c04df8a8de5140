/* All that one `feedctl tune` has found, and the ways to show it. */
#pragma once

#include "client/feedctl/tune/faults.h"
#include "client/feedctl/tune/sweep.h"

#define TABLE_COLUMNS 11
#define MAX_TABLE_ROWS ((STAGES + 1) * MAX_LADDER)

/* The first column and the last are words, and those between are figures. */
extern const char *const table_titles[TABLE_COLUMNS];

struct table_row {
    const char *section; /* its title, in the first row of each */
    char cells[TABLE_COLUMNS][SETTING_TEXT_SIZE];
    bool is_chosen;
};

struct table {
    struct table_row rows[MAX_TABLE_ROWS];
    size_t count;
};

/* These add to a table that starts zeroed. */
void table_add_sweep(struct table *table, const struct sweep *sweep, const struct limits *limits);
struct table_row *table_add(struct table *table, const struct trial *trial,
                            const struct limits *limits);

void table_print(const struct table *table);

/* Strings are unescaped: escape them for display. */
struct findings {
    const struct bench *bench;
    struct sweep sweep;
    struct fault_check faults[FAULT_CHECKS];
    json_t *conditions;
    struct strings verdict; /* the first sentence is the headline */
    struct strings caveats;
};

void findings_print(const struct findings *findings);
json_t *findings_json(const struct findings *findings);

/* Prints a blank line, then each sentence, escaped, on its own line. */
void print_sentences(const struct strings *sentences);
json_t *sentences_json(const struct strings *sentences);

/* report_html.c. Only an earlier report is ever replaced. */
int report_check_path(const char *path, struct error *error);
int report_write(const struct findings *findings, const char *path, struct error *error);
