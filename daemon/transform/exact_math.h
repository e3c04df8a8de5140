/*
 * Maths for random draws that gives the same bits on every machine, using only exact IEEE 754
 * operations. The C library's last bit varies by version and CPU, which can move a crop.
 */
#pragma once

#include "order/draw.h"

/* For finite x > 0. */
double exact_log(double x);

/* For |x| < 700. */
double exact_exp(double x);

/* Radians, for |x| < 1e6. */
double exact_sin(double x);
double exact_cos(double x);

/* With mean 0 and standard deviation 1. */
double draw_normal(struct draws *draws);

/*
 * Rounds like Python's round(), ties to even. For x >= 0; values of 2^52 or more stay that large.
 */
static inline double round_half_even(double x)
{
    return (x + 0x1p52) - 0x1p52;
}
