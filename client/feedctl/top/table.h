/* The table of streams, and the details of one of its rows. Each function draws whole lines. */
#pragma once

#include "client/feedctl/top/canvas.h"
#include "client/feedctl/top/view.h"

/* A heading, and `lines` rows from view->first_shown on. */
void draw_table(struct canvas *canvas, const struct view *view, int lines);

int count_details(const struct row *row);
void draw_details(struct canvas *canvas, const struct row *row);
