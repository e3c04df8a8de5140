/*
 * A connection to a renderer: an engine's thread that makes the pixels of recorded images. Only the
 * Python package uses it, so it is neither exported nor kept stable. Every call blocks, and only
 * one thread may be in one. After a failure other than -EDOM, the renderer can only be freed.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"

struct renderer_client;

struct renderer_options {
    const char *dataset;
    uint64_t samples; /* 0 if unknown */
    double timeout_seconds;
    bool (*interrupted)(void *context); /* called in a long wait; true fails it with -EINTR */
    void *context;
};

/* Starts a private daemon if need be. */
int renderer_open(const struct renderer_options *options, struct renderer_client **opened,
                  struct error *error);
void renderer_client_free(struct renderer_client *renderer);

bool renderer_takes_jpeg(const struct renderer_client *renderer);

/*
 * Sets the renderer's share of the memory budget. It must cover all buffers, and the first one
 * twice. Fails with -EDOM if the budget has no room.
 */
int renderer_reserve(struct renderer_client *renderer, uint64_t bytes, struct error *error);

/* Makes a sealed memfd the renderer's buffer `index`. Borrows `fd`. A size of 0 only unmaps. */
int renderer_map(struct renderer_client *renderer, uint32_t index, int fd, uint64_t size,
                 struct error *error);

/* These mirror the messages of the same names in proto/feedd.proto. */

struct render_input {
    uint64_t jpeg_size;
    uint32_t width, height;
};

struct render_step {
    const char *name;
    double *numbers;
    size_t count;
};

struct render_output {
    uint32_t buffer, width, height, channels, dtype;
    uint64_t offset;
    bool channels_last;
    float gain[3], bias[3];
};

struct render {
    const struct render_input *input;   /* may be NULL */
    const struct render_output *output; /* may be NULL */
    const struct render_step *steps;
    size_t step_count;
    bool has_more_views;
};

struct rendered {
    uint32_t width, height, channels;
    uint64_t decode_ns, transform_ns;
};

/* Fails with -EDOM if the engine refuses the image or the steps. */
int renderer_render(struct renderer_client *renderer, const struct render *request,
                    struct rendered *rendered, struct error *error);
