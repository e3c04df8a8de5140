/* Warns of a process whose loaders give the same pixel different values. */
#include <math.h>

#include "client/feedctl/doctor/report.h"
#include "common/list.h"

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
