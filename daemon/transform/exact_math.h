/*
 * Functions for draws, built from operations that IEEE 754 defines to the bit. The C library's
 * differ in the last place between versions and CPUs, and one such place can move a crop.
 */
#pragma once

/* For finite x > 0. */
double exact_log(double x);

/* For |x| < 700. */
double exact_exp(double x);

/* Python's round(): ties go to the even neighbour. For 0 <= x; values from 2^52 stay that large. */
static inline double round_half_even(double x)
{
    return (x + 0x1p52) - 0x1p52;
}
