/* Division that is safe for a zero denominator. */
#pragma once

static inline double share_of(double part, double whole)
{
    return whole > 0 ? part / whole : 0;
}
