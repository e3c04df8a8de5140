/* Finds a PNG's orientation in each kind of chunk where Pillow looks for it. */
#pragma once

#include "decode/decode.h"
#include "decode/orientation.h"

/* Faulty metadata counts as none. Fails with -ENOMEM, or -EBADMSG for text that is over the limit.
 */
int png_find_orientation(const struct encoded_image *file, enum orientation *orientation,
                         struct error *error);
