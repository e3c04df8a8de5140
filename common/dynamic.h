/* Tables of functions from a library that is loaded at run time. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* These expand `name` first: CUDA's headers rename most functions to a versioned one. */
#define DYNAMIC_QUOTE(name) #name
#define DYNAMIC_NAME(name) DYNAMIC_QUOTE(name)
#define DYNAMIC_MEMBER(name) __typeof__(name) *(name);

struct dynamic_symbol {
    const char *name;
    void *pointer; /* to the function pointer */
};

/* Fills in the pointers. Returns the name of the first symbol that is missing, or NULL. */
static inline const char *dynamic_bind(void *library, const struct dynamic_symbol *symbols,
                                       size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!(*(void **)symbols[i].pointer = dlsym(library, symbols[i].name)))
            return symbols[i].name;
    }
    return NULL;
}
