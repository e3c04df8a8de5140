/* A window is the difference between two status replies of the daemon. */
#pragma once

#include "proto/channel.h"

/*
 * Returns a copy of `later` with `earlier`'s totals subtracted, or NULL if memory is short. Free it
 * with window_free(). A new stream or engine keeps its totals. Each stream's rate and longest wait
 * cover the window only.
 */
Wire__Status *window_between(const Wire__Status *earlier, const Wire__Status *later);

void window_free(Wire__Status *window);

/* The same for one stream. With no `earlier`, the window begins where the stream did. */
Wire__StreamStatus *window_of_stream(const Wire__StreamStatus *earlier,
                                     const Wire__StreamStatus *later);

void window_free_stream(Wire__StreamStatus *window);

static inline void window_cleanup(Wire__Status **window)
{
    window_free(*window);
}
#define AUTO_WINDOW __attribute__((cleanup(window_cleanup)))

/*
 * Measures a window of `seconds`; the caller frees it. `directory` is the daemon's runtime folder,
 * or NULL for the default. GPU idle shares are averaged over the window.
 */
int window_measure(const char *directory, double seconds, Wire__Status **window,
                   struct error *error);
