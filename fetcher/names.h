/* A set of structs by name. Each struct begins with its name, as a `char *`. Starts zeroed. */
#pragma once

#include <stddef.h>

struct names {
    void *root;
    size_t count;
};

/* NULL if the name is missing. */
void *names_find(const struct names *names, const char *name);

/* Finds the struct, or adds one that is zeroed but for its name. NULL if memory is short. */
void *names_add(struct names *names, const char *name, size_t item_size);

/* Frees the struct and its name. */
void names_remove(struct names *names, void *item);
