/* A curve over a few settings, as SVG. Its classes are styled by the report. */
#pragma once

#include <stdio.h>

#include "client/feedctl/tune/plan.h"

struct chart_point {
    unsigned x;
    double value, lowest, highest; /* the last two end its whisker */
    bool fits, is_chosen;
};

/* The titles are written unescaped. */
struct chart {
    const char *x_title;
    struct chart_point points[MAX_LADDER];
    size_t count;
    double limit; /* a dashed line, unless it is 0 */
    const char *limit_title;
};

void chart_write(const struct chart *chart, FILE *out);
