/* Findings that compare streams: the ranks of a job, and the loaders of a process. */
#include <math.h>
#include <string.h>

#include "client/feedctl/doctor/report.h"
#include "common/list.h"
#include "common/util.h"

/*
 * Compares the ranks of each job, across windows too. Synchronous ranks wait for the slowest within
 * their own step, so they seem well fed, and the straggler is the one that loses most to input.
 */

/* Ranks that share a bottleneck differ by less than this factor. */
#define STRAGGLER_FACTOR 2

#define LISTED_RANKS 8

/* Starts the name that libfeedd makes up for an unnamed job. The name differs between nodes. */
#define UNNAMED_JOB "parent "

static bool has_common_name(const struct subject *subject)
{
    return *subject->names.job &&
           strncmp(subject->names.job, UNNAMED_JOB, strlen(UNNAMED_JOB)) != 0;
}

/* True if this window already put a different job in the group. Works without names. */
static bool is_another_job_there(const struct report *report, const struct job *job,
                                 const struct subject *subject)
{
    for (const struct subject *other = subject; other > report->subjects;) {
        if ((--other)->window != subject->window)
            break;
        if (other->job == job)
            return other->figures.job != subject->figures.job;
    }
    return false;
}

static bool may_join(const struct report *report, const struct job *job,
                     const struct subject *subject)
{
    const struct subject *first = job->first;
    bool are_named = has_common_name(first) && has_common_name(subject);
    return first->figures.ranks == subject->figures.ranks &&
           (!are_named || strcmp(first->names.job, subject->names.job) == 0) &&
           !is_another_job_there(report, job, subject);
}

static struct job *find_job(struct report *report, const struct subject *subject)
{
    struct job *job = report->jobs;
    while (job < report->jobs + report->job_count && !may_join(report, job, subject))
        job++;
    if (job == report->jobs + report->job_count)
        report->jobs[report->job_count++] = (struct job){.first = subject};
    return job;
}

int report_group_jobs(struct report *report, struct error *error)
{
    report->job_count = 0;
    if (!(report->jobs = calloc(report->subject_count + 1, sizeof(struct job))))
        return fail_no_memory(error);
    for (size_t i = 0; i < report->subject_count; i++) {
        if (report->subjects[i].figures.ranks > 1)
            report->subjects[i].job = find_job(report, &report->subjects[i]);
    }
    return 0;
}

/* A rank that only runs ahead of its GPU loses nothing. */
static double loss(const struct subject *subject)
{
    return subject->is_stuck + (subject->state == STARVED) + subject_stall_ratio(subject);
}

static int compare(double left, double right)
{
    return (left > right) - (left < right);
}

static int by_loss(const void *left, const void *right)
{
    return compare(loss(*(struct subject *const *)right), loss(*(struct subject *const *)left));
}

static int by_rank_and_loss(const void *left, const void *right)
{
    const struct subject *a = *(struct subject *const *)left, *b = *(struct subject *const *)right;
    return compare(a->figures.rank, b->figures.rank) ?: by_loss(left, right);
}

/* Fills `ranks` with each judged rank's worst stream, worst rank first. Returns the count. */
static size_t list_ranks(struct report *report, const struct job *job, struct subject **ranks)
{
    size_t streams = 0, count = 0;
    for (size_t i = 0; i < report->subject_count; i++) {
        if (report->subjects[i].job == job && report->subjects[i].state != TOO_LITTLE_SEEN)
            ranks[streams++] = &report->subjects[i];
    }
    qsort(ranks, streams, sizeof(void *), by_rank_and_loss);
    for (size_t i = 0; i < streams; i++) {
        if (count == 0 || ranks[i]->figures.rank != ranks[count - 1]->figures.rank)
            ranks[count++] = ranks[i];
    }
    qsort(ranks, count, sizeof(void *), by_loss);
    return count;
}

static double lost_ms(const struct subject *subject)
{
    return 1e3 * share_of(figures_lost_seconds(&subject->figures), subject->figures.steps);
}

static void blame_straggler(struct job *job, struct subject **ranks, const struct subject *typical)
{
    const struct subject *slowest = job->slowest;
    const char *host = slowest->names.host;
    job->has_straggler = true;
    job->verdict = (struct finding){.id = "straggler", .title = "a straggling rank"};
    add_evidence(
        &job->verdict,
        "Rank %.0f%s%s loses %.1f ms a step to input, and the median of the others %.1f ms.",
        slowest->figures.rank, *host ? " on " : "", host, lost_ms(slowest), lost_ms(typical));
    add_evidence(&job->verdict, "Its cause: %s.", slowest->findings[0].title);
    add_remedy(&job->verdict, "Start with rank %.0f, since the others wait for it.",
               slowest->figures.rank);
    for (size_t i = 1; i < job->ranks_seen; i++) {
        if (ranks[i]->state != FED)
            continue;
        struct finding *verdict = ranks[i]->findings;
        *verdict = (struct finding){.id = "waits_for_straggler", .title = "waits for another rank"};
        add_evidence(verdict, "It has its own input in time, but rank %.0f loses %.1f ms a step.",
                     slowest->figures.rank, lost_ms(slowest));
        add_remedy(verdict, "See rank %.0f.", slowest->figures.rank);
    }
}

static void judge_job(struct report *report, struct job *job, struct subject **ranks)
{
    job->ranks_seen = list_ranks(report, job, ranks);
    job->slowest = job->ranks_seen > 0 ? ranks[0] : job->first;
    for (size_t i = 0; i < MIN(job->ranks_seen, LISTED_RANKS); i++)
        ranks[i]->is_listed = true;
    /* While one rank is stuck, the other ranks take no steps to compare it with. */
    bool may_compare = job->ranks_seen > 0 && !job->slowest->is_stuck;
    const struct subject *typical = ranks[job->ranks_seen / 2];
    if (may_compare && job->slowest->state == STARVED &&
        lost_ms(job->slowest) > STRAGGLER_FACTOR * lost_ms(typical))
        blame_straggler(job, ranks, typical);
    else
        job->verdict = job->slowest->findings[0];
    if (may_compare && (double)job->ranks_seen < job->first->figures.ranks)
        add_remedy(&job->verdict,
                   "Only %zu of %.0f ranks were seen, and another may be slower: give doctor the "
                   "--json of every node.",
                   job->ranks_seen, job->first->figures.ranks);
}

int judge_jobs(struct report *report, struct error *error)
{
    AUTO_FREE struct subject **ranks = calloc(report->subject_count + 1, sizeof(void *));
    if (!ranks)
        return fail_no_memory(error);
    for (size_t i = 0; i < report->job_count; i++)
        judge_job(report, &report->jobs[i], ranks);
    return 0;
}

/* Warns of a process whose loaders give the same pixel different values. */

#define WHITE 255

/* A share of the black-to-white range. A quarter of a level allows for rounded constants. */
#define TOLERANCE 1e-3

static bool differ(const struct figures *a, const struct figures *b)
{
    bool found = false;
    for (size_t i = 0; i < CHANNELS; i++) {
        double at_black = a->bias[i] - b->bias[i];
        double at_white = at_black + WHITE * (a->gain[i] - b->gain[i]);
        double allowed = TOLERANCE * WHITE * fabs(a->gain[i]);
        found |= fabs(at_black) > allowed || fabs(at_white) > allowed;
    }
    return found;
}

static void describe(const struct report *report, const struct subject *subject,
                     struct finding *warning)
{
    const struct figures *f = &subject->figures;
    double mean[CHANNELS], std[CHANNELS];
    bool is_plain = true;
    for (size_t i = 0; i < CHANNELS; i++) {
        std[i] = 1 / (WHITE * f->gain[i]);
        mean[i] = (0 - f->bias[i]) * std[i];
        is_plain &= f->gain[i] == 1 && f->bias[i] == 0;
    }
    char title[TITLE_SIZE];
    add_evidence(warning, "In %s, with %s steps,", subject_title(report, subject, title),
                 f->augments ? "random" : "no random");
    if (is_plain)
        add_evidence(warning, "the daemon leaves levels from 0 to 255; doctor cannot see what the "
                              "trainer makes of them.");
    else
        add_evidence(warning, "the mean is %.4g, %.4g, %.4g and the std %.4g, %.4g, %.4g.", mean[0],
                     mean[1], mean[2], std[0], std[1], std[2]);
}

/* The next stream of the same process that normalises differently, or NULL. */
static const struct subject *find_unlike(const struct report *report, const struct subject *subject)
{
    const struct subject *end = report->subjects + report->subject_count;
    for (const struct subject *other = subject + 1; other < end && other->window == subject->window;
         other++) {
        if (other->figures.process == subject->figures.process &&
            differ(&subject->figures, &other->figures))
            return other;
    }
    return NULL;
}

static bool are_one_script(const struct subject *a, const struct subject *b)
{
    return (a->job && a->job == b->job) ||
           (a->window == b->window && a->figures.process == b->figures.process);
}

/* One warning serves all the loaders and ranks of a script. */
static bool was_warned(const struct report *report, const struct subject *subject)
{
    for (const struct subject *other = report->subjects; other < subject; other++) {
        if (other->has_warning && are_one_script(subject, other))
            return true;
    }
    return false;
}

int judge_normalization(struct report *report, struct error *error)
{
    for (size_t i = 0; i < report->subject_count; i++) {
        struct subject *subject = &report->subjects[i];
        const struct subject *unlike = find_unlike(report, subject);
        if (!unlike || was_warned(report, subject))
            continue;
        if (array_reserve(&report->warnings, &report->warning_capacity, report->warning_count + 1,
                          sizeof(struct finding)) < 0)
            return fail_no_memory(error);
        subject->has_warning = true;
        struct finding *warning = &report->warnings[report->warning_count++];
        *warning = (struct finding){.id = "normalization_differs",
                                    .title = "one trainer's loaders normalise differently"};
        describe(report, subject, warning);
        describe(report, unlike, warning);
        add_remedy(warning, "If they are for training and evaluation, end both transforms with the "
                            "same ToDtype and Normalize.");
    }
    return 0;
}
