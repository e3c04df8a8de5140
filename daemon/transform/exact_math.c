#include "transform/exact_math.h"

#define LN_2 0.6931471805599453
#define SQRT_2 1.4142135623730951

double exact_log(double x)
{
    int exponent = 0;
    for (; x > SQRT_2; exponent++)
        x /= 2;
    for (; x < SQRT_2 / 2; exponent--)
        x *= 2;
    /* log x = 2 (s + s^3/3 + s^5/5 + ...), and here |s| < 0.18. */
    double s = (x - 1) / (x + 1), series = 0;
    for (int n = 21; n > 0; n -= 2)
        series = series * s * s + 1.0 / n;
    return exponent * LN_2 + 2 * s * series;
}

double exact_exp(double x)
{
    int exponent = (int)(x / LN_2 + (x < 0 ? -0.5 : 0.5));
    double rest = x - exponent * LN_2, series = 1;
    for (int n = 14; n > 0; n--)
        series = 1 + series * (rest / n);
    for (; exponent > 0; exponent--)
        series *= 2;
    for (; exponent < 0; exponent++)
        series /= 2;
    return series;
}
