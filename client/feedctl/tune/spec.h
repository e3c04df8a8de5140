/* A loader's options, as loader.save_spec() writes them: see docs/tuning.md. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "common/error.h"
#include "common/list.h"
#include "feedd/feedd.h"

#define MAX_RANKS 64
#define MAX_PREFETCH 62

struct spec {
    struct feedd_options options; /* its strings belong to the members below */
    uint32_t local_ranks;
    bool is_drop_in; /* feedd.torch.DataLoader, whose options have other names */
    json_t *json;    /* as it was read, but with absolute paths */
    struct strings sources, texts;
};

/* Loads into a zeroed `spec`. Errors name the file. Relative paths start from its folder. */
int spec_load(struct spec *spec, const char *path, struct error *error);

/* Like spec_load(), for a spec embedded in the file at `path`. Errors omit the file's name. */
int spec_parse(struct spec *spec, const json_t *json, const char *path, struct error *error);

void spec_cleanup(struct spec *spec);
