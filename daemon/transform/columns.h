/* Lays a pass's horizontal taps out for the kernels, with flips and padding built in. */
#pragma once

#include "transform/kernels/kernels.h"
#include "transform/taps.h"

void columns_place(struct columns *columns, const struct taps *taps, bool interleaved,
                   struct arena *arena);
void columns_compute(struct columns *columns, const struct taps *taps, enum padding_mode mode);
