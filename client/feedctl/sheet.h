/* Contact sheets: a batch of images as one PNG. */
#pragma once

#include "common/error.h"
#include "feedd/feedd.h"

/* Fails if `path` is inside one of `sources`, or exists and is not a contact sheet. */
int sheet_check_path(const char *path, const char *const *sources, struct error *error);

/* `images` is N x C x H x W with 1 or 3 channels, in uint8 or float32. */
int sheet_write(const char *path, const struct feedd_tensor *images, struct error *error);
