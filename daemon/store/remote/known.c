#include "store/remote/known.h"

#define LOOKUPS_PER_PAGE 4

struct object {
    uint64_t name;
    uint64_t size, version, modified_seconds;
    bool is_folder;
};

struct folder {
    uint64_t name;
    enum {
        FOLDER_HAS_MORE,
        FOLDER_BEING_LISTED,
        FOLDER_LISTED,
        FOLDER_GIVEN_UP,
    } state;
    unsigned lookups;
    ProtobufCBinaryData next_page;
};

void known_objects_close(struct known_objects *known)
{
    pthread_mutex_lock(&known->lock);
    for (size_t i = 0; i < known->folders.capacity; i++) {
        struct folder *folder = hash_table_at(&known->folders, sizeof(*folder), i);
        if (folder)
            free(folder->next_page.data);
    }
    hash_table_cleanup(&known->folders);
    hash_table_cleanup(&known->objects);
    known->is_closed = true;
    pthread_mutex_unlock(&known->lock);
}

void known_objects_add(struct known_objects *known, uint64_t name, const Wire__Object *object)
{
    pthread_mutex_lock(&known->lock);
    struct object *item =
        known->is_closed ? NULL : hash_table_add(&known->objects, sizeof(*item), name);
    /* A name may be both an object and a folder, and a lookup would find the object. */
    if (item && (!object->is_folder || item->size == 0))
        *item = (struct object){name, object->size, object->version, object->modified_seconds,
                                object->is_folder};
    /* Without memory for one object, a whole listing would seem to lack it. */
    known->is_closed |= !item;
    pthread_mutex_unlock(&known->lock);
}

int known_objects_find(struct known_objects *known, uint64_t folder, uint64_t name,
                       Wire__Object *object)
{
    pthread_mutex_lock(&known->lock);
    const struct object *item = hash_table_find(&known->objects, sizeof(*item), name);
    const struct folder *parent = hash_table_find(&known->folders, sizeof(*parent), folder);
    bool is_listed = parent && parent->state == FOLDER_LISTED && !known->is_closed;
    int result = item ? 1 : is_listed ? -ENOENT : 0;
    if (item) {
        object->size = item->size;
        object->version = item->version;
        object->modified_seconds = item->modified_seconds;
        object->is_folder = item->is_folder;
    }
    pthread_mutex_unlock(&known->lock);
    return result;
}

bool known_objects_begin_page(struct known_objects *known, uint64_t folder,
                              ProtobufCBinaryData *page)
{
    pthread_mutex_lock(&known->lock);
    struct folder *item =
        known->is_closed ? NULL : hash_table_add(&known->folders, sizeof(*item), folder);
    bool is_due = item && ++item->lookups > LOOKUPS_PER_PAGE && item->state == FOLDER_HAS_MORE;
    if (is_due) {
        *page = item->next_page;
        *item = (struct folder){folder, .state = FOLDER_BEING_LISTED};
    }
    pthread_mutex_unlock(&known->lock);
    return is_due;
}

void known_objects_end_page(struct known_objects *known, uint64_t folder,
                            const Wire__ObjectReply *reply)
{
    pthread_mutex_lock(&known->lock);
    struct folder *item = hash_table_find(&known->folders, sizeof(*item), folder);
    size_t size = reply ? reply->next_page.len : 0;
    if (item && size > 0 && (item->next_page.data = malloc(size))) {
        memcpy(item->next_page.data, reply->next_page.data, size);
        item->next_page.len = size;
        item->state = FOLDER_HAS_MORE;
    } else if (item) {
        item->state = reply && size == 0 ? FOLDER_LISTED : FOLDER_GIVEN_UP;
    }
    pthread_mutex_unlock(&known->lock);
}
