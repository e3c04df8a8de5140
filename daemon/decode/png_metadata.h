/* Finds a PNG's orientation in each kind of chunk where Pillow looks for it. */
#pragma once

#include "decode/decode.h"
#include "decode/orientation.h"

/* Returns 0, -ENOMEM, or -EBADMSG if text inflates to over 1 MiB. Damaged metadata is ignored. */
int png_find_orientation(const struct encoded_image *file, enum orientation *orientation,
                         struct error *error);
