#include "fetcher/job.h"

#include <stdlib.h>
#include <string.h>

#include "common/list.h"

int listing_add(struct listing *listing, const char *name, size_t length, struct object object)
{
    if (array_reserve(&listing->entries, &listing->capacity, listing->count + 1, sizeof(object)) <
        0)
        return -ENOMEM;
    if (!(object.name = strndup(name, length)))
        return -ENOMEM;
    listing->entries[listing->count++] = object;
    return 0;
}

void listing_cleanup(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i].name);
    free(listing->entries);
    free(listing->next_page);
    *listing = (struct listing){0};
}
