/* What top shows: the daemon's last answers, worked into rows. */
#pragma once

#include "client/feedctl/top/row.h"
#include "proto/jobs.h"

/* Starts zeroed. */
struct view {
    Wire__Message *answer;
    Wire__Status *window;
    double seconds;   /* since the answer before; 0 if there was none */
    struct row *rows; /* the worst first */
    size_t row_count;
    struct job_skew *jobs; /* the most skewed first */
    size_t job_count;

    size_t selected, first_shown;
    bool follows_stream; /* if not, the worst is selected */
};

/* Takes ownership of `answer`, a Status. On failure the view is empty. */
int view_update(struct view *view, Wire__Message *answer, struct error *error);

/* Frees the view's contents and zeroes it. */
void view_cleanup(struct view *view);

/* Moves the selection, as far as there are rows. */
void view_move(struct view *view, long rows);
