/*
 * Spares the requests of a dataset that looks up many objects in one folder, as a manifest or a
 * brace pattern does. After every few lookups, one page of the folder's listing is worth fetching:
 * it may answer a thousand more, and wastes little in a folder that is mostly other data.
 *
 * Objects and folders are named by hashes of their URLs. Any thread.
 */
#pragma once

#include <pthread.h>

#include "common/hash_table.h"
#include "proto/channel.h"

struct known_objects {
    pthread_mutex_t lock;
    struct hash_table objects, folders;
    bool is_closed;
};

#define KNOWN_OBJECTS_INIT {.lock = PTHREAD_MUTEX_INITIALIZER}

/* Forgets everything, and learns nothing from now on. */
void known_objects_close(struct known_objects *known);

void known_objects_add(struct known_objects *known, uint64_t name, const Wire__Object *object);

/* Returns 1 and fills in `object`, -ENOENT if the folder's whole listing lacks it, or else 0. */
int known_objects_find(struct known_objects *known, uint64_t folder, uint64_t name,
                       Wire__Object *object);

/*
 * Counts a lookup that found nothing. If true, the caller must fetch the folder's page `*page`,
 * add its objects, free `page->data`, and call known_objects_end_page().
 */
bool known_objects_begin_page(struct known_objects *known, uint64_t folder,
                              ProtobufCBinaryData *page);

/* `reply` is NULL if the page could not be had, and then no other is tried. */
void known_objects_end_page(struct known_objects *known, uint64_t folder,
                            const Wire__ObjectReply *reply);
