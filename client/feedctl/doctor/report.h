/* The streams that doctor looks at, and what it finds. */
#pragma once

#include "client/feedctl/doctor/figures.h"
#include "proto/channel.h"

/* The version of the JSON report. Bump it when a figure is removed or redefined. */
#define REPORT_VERSION 1
#define REPORT_VERSION_KEY "feedd_doctor"

#define NAMED_SAMPLES 3
#define NAMED_CALLS 3
#define MAX_FINDINGS 4

/* Escaped, and empty if unknown. --public erases them before anything is judged. */
struct names {
    char host[128], job[128], name[256], source[1024];
    struct named_sample {
        char name[512];
        double seconds;
    } slowest[NAMED_SAMPLES];
    struct named_call {
        char call[128], file[256];
        double line, images;
    } calls[NAMED_CALLS]; /* that made the most images real */
};

struct finding {
    const char *id, *title;
    char evidence[2048], remedy[640];
};

enum input_state {
    TOO_LITTLE_SEEN,
    FED,
    STARVED
};

/* One stream under examination. */
struct subject {
    size_t window; /* equal for streams that were measured together */
    struct names names;
    struct figures figures;

    enum input_state state;
    bool is_stuck;                         /* implies STARVED */
    struct finding findings[MAX_FINDINGS]; /* the verdict first, then other causes */
    size_t finding_count;
    bool has_warning;
    struct job *job; /* NULL unless the stream's job has several ranks */
    bool is_listed;  /* one of the job's worst ranks, which are printed */
};

struct job {
    const struct subject *first;
    const struct subject *slowest; /* the rank that loses most; the first if none could be judged */
    size_t ranks_seen;
    bool has_straggler;
    struct finding verdict;
};

/* Starts zeroed. */
struct report {
    struct subject *subjects;
    size_t subject_count, subject_capacity, window_count;
    size_t silent_engines; /* that did not answer */
    struct job *jobs;
    size_t job_count;
    struct finding *warnings;
    size_t warning_count, warning_capacity;
};

void report_cleanup(struct report *report);

/* Adds a blank subject to the last window, or returns NULL. The next call may move it. */
struct subject *report_add_subject(struct report *report);

/* Add windows to the report: a live one, or those in a file saved by `doctor --json`. */
int report_observe(struct report *report, const Wire__Status *window, struct error *error);
int report_read(struct report *report, const char *path, struct error *error);

/* Call these in this order, after all windows are added. */
int report_group_jobs(struct report *report, struct error *error);
void judge_stream(struct subject *subject);
int judge_jobs(struct report *report, struct error *error);
int judge_normalization(struct report *report, struct error *error);

double subject_stall_ratio(const struct subject *subject);
bool subject_is_critical(const struct subject *subject);

/* The state of the stream that fares worst. */
enum input_state report_state(const struct report *report);

/* NULL if memory is short. */
json_t *report_json(const struct report *report);
void report_print(const struct report *report);

/* As in "stream 2 'train'". */
#define TITLE_SIZE 320
const char *subject_title(const struct report *report, const struct subject *subject,
                          char title[TITLE_SIZE]);

/* These append a sentence to the finding. */
void add_evidence(struct finding *finding, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void add_remedy(struct finding *finding, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For the numbers in those sentences. */
#define PERCENT 100
#define MS 1e3
#define US 1e6
#define KB 1e3
#define MB 1e6
#define GB 1e9
