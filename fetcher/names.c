#include "fetcher/names.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct item {
    char *name;
};

static int compare(const void *left, const void *right)
{
    return strcmp(((const struct item *)left)->name, ((const struct item *)right)->name);
}

void *names_find(const struct names *names, const char *name)
{
    void **node = tfind(&(struct item){(char *)name}, &names->root, compare);
    return node ? *node : NULL;
}

static void item_free(struct item *item)
{
    free(item->name);
    free(item);
}

void *names_add(struct names *names, const char *name, size_t item_size)
{
    struct item *item = names_find(names, name);
    if (item || !(item = calloc(1, item_size)))
        return item;
    item->name = strdup(name);
    if (!item->name || !tsearch(item, &names->root, compare)) {
        item_free(item);
        return NULL;
    }
    names->count++;
    return item;
}

void names_remove(struct names *names, void *item)
{
    tdelete(item, &names->root, compare);
    names->count--;
    item_free(item);
}
