#include "store/mirror/table.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

static_assert(offsetof(struct mirrored_file, record.name) == 0, "the name is the key");

uint64_t mirrored_name(const char *path)
{
    return XXH64(path, strlen(path), 0) ?: 1;
}

void mirror_table_init(struct mirror_table *table)
{
    table->copies = table->bytes = 0;
    for (size_t i = 0; i < ARRAY_SIZE(table->parts); i++)
        table->parts[i] = (struct mirror_table_part){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void mirror_table_clear(struct mirror_table *table)
{
    for (size_t i = 0; i < ARRAY_SIZE(table->parts); i++)
        hash_table_cleanup(&table->parts[i].files);
    mirror_table_init(table);
}

struct held_file mirror_table_hold(struct mirror_table *table, uint64_t name, bool may_add)
{
    struct mirror_table_part *part = &table->parts[name >> (64 - MIRROR_TABLE_PART_BITS)];
    pthread_mutex_lock(&part->lock);
    struct mirrored_file *file = may_add ? hash_table_add(&part->files, sizeof(*file), name)
                                         : hash_table_find(&part->files, sizeof(*file), name);
    return (struct held_file){table, part, file};
}

void held_file_cleanup(struct held_file *held)
{
    pthread_mutex_unlock(&held->part->lock);
}

void held_file_set(const struct held_file *held, const struct pack_record *record)
{
    struct mirrored_file *file = held->file, old = *file;
    if (!pack_record_is_later(record, &old.record))
        return;
    *file = (struct mirrored_file){*record, .asked_ns = record->size > 0 ? old.asked_ns : 0,
                                   old.is_being_copied};
    held->table->copies += mirrored_file_has_copy(file) - mirrored_file_has_copy(&old);
    held->table->bytes += record->size - old.record.size;
}
