/* One screen of top: the node, any notices, and the streams. */
#pragma once

#include "client/feedctl/top/canvas.h"
#include "client/feedctl/top/view.h"

struct frame {
    double interval_seconds;
    const char *trouble; /* why there is no answer, or NULL */
    bool is_paused;
};

/* Scrolls the view to its selected row. */
void draw_frame(struct canvas *canvas, struct view *view, const struct frame *frame);
