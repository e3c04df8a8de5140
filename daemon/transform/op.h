/* The interface of an operation. To add one, write it in ops/ and list it in ops/table.c. */
#pragma once

#include <jansson.h>

#include "common/dtype.h"
#include "common/error.h"
#include "order/draw.h"
#include "transform/geometry.h"

/*
 * What is known of every image at some point in a chain. Pixels stay 8-bit levels until they are
 * written out; a level of channel c stands for the value level * gain[c] + bias[c].
 */
struct chain_state {
    bool is_tensor; /* torchvision would hold a tensor here, not a Pillow image */
    enum dtype dtype;
    double gain[IMAGE_CHANNELS], bias[IMAGE_CHANNELS];
    struct image_size size; /* 0 by 0 if it depends on the image */
    uint32_t channels;      /* 3, or 1: then the three stored channels are equal */
    bool is_patched; /* a patch wrote non-level values: only patches and conversions may follow */
    uint32_t step_count, depth;
};

struct op {
    const char *name;
    const char *const *keys; /* the arguments it takes, then NULL; or NULL for none */
    bool is_random;
    bool may_follow_patches;
    bool holds_steps;
    size_t params_size;

    /* Reads `step` into the zeroed `params`, and updates `state`. Returns 0 or -errno. Optional. */
    int (*parse)(void *params, const json_t *step, struct chain_state *state, struct error *error);

    /* Adds the step to a sample's plan. Returns 0 or -errno. NULL if it changes no pixel. */
    int (*plan)(const void *params, struct draws *draws, struct geometry *geometry,
                struct error *error);

    /* Frees what `params` points to. Also called after a failed parse. Optional. */
    void (*cleanup)(void *params);
};

#define OP_KEYS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Ends with NULL. */
extern const struct op *const ops[];
