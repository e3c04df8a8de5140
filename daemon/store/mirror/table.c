#include "store/mirror/table.h"

#include <assert.h>
#include <stddef.h>
#include <string.h>

#include "common/old_glibc.h"

static_assert(offsetof(struct mirrored_file, record.name) == 0, "the name is the key");

uint64_t mirrored_name(const char *path)
{
    return XXH64(path, strlen(path), 0) ?: 1;
}

static bool has_long_bitmap(const struct mirrored_file *file)
{
    return block_bitmap_size(file->record.size) > sizeof(file->short_bitmap);
}

static _Atomic uint64_t *bitmap_of(struct mirrored_file *file)
{
    return has_long_bitmap(file) ? file->long_bitmap : &file->short_bitmap;
}

static void forget_verified(struct mirrored_file *file)
{
    if (has_long_bitmap(file))
        free((void *)file->long_bitmap);
    file->short_bitmap = 0;
    file->verified_version = 0;
}

bool mirrored_file_is_verified(struct mirrored_file *file, uint64_t pack_version, uint64_t offset,
                               uint64_t length)
{
    return pack_version && file->verified_version == pack_version &&
           block_bitmap_has(bitmap_of(file), offset, length);
}

void mirrored_file_note_verified(struct mirrored_file *file, uint64_t pack_version, uint64_t offset,
                                 uint64_t length)
{
    if (!pack_version)
        return;
    if (file->verified_version != pack_version) {
        forget_verified(file);
        if (has_long_bitmap(file) &&
            !(file->long_bitmap = calloc(1, block_bitmap_size(file->record.size))))
            return;
        file->verified_version = pack_version;
    }
    block_bitmap_add(bitmap_of(file), offset, length);
}

void mirror_table_init(struct mirror_table *table)
{
    table->copies = table->bytes = 0;
    for (size_t i = 0; i < ARRAY_SIZE(table->parts); i++)
        table->parts[i] = (struct mirror_table_part){PTHREAD_MUTEX_INITIALIZER,
                                                     .changed = PTHREAD_COND_INITIALIZER};
}

void mirror_table_clear(struct mirror_table *table)
{
    for (size_t i = 0; i < ARRAY_SIZE(table->parts); i++) {
        struct hash_table *files = &table->parts[i].files;
        for (size_t slot = 0; slot < files->capacity; slot++) {
            struct mirrored_file *file = hash_table_at(files, sizeof(*file), slot);
            if (!file)
                continue;
            forget_verified(file);
            free(file->partial);
        }
        hash_table_cleanup(files);
    }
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

void held_file_await(struct held_file *held, uint64_t deadline_ns)
{
    uint64_t name = held->file->record.name;
    if (deadline_ns)
        cond_wait_until(&held->part->changed, &held->part->lock, deadline_ns);
    else
        pthread_cond_wait(&held->part->changed, &held->part->lock);
    held->file = hash_table_find(&held->part->files, sizeof(*held->file), name);
}

void held_file_announce(const struct held_file *held)
{
    pthread_cond_broadcast(&held->part->changed);
}

void held_file_set(const struct held_file *held, const struct pack_record *record)
{
    struct mirrored_file *file = held->file, old = *file;
    if (!pack_record_is_later(record, &old.record))
        return;
    forget_verified(file);
    if (old.partial && (record->size == 0 || record->version != PACK_UNFINISHED)) {
        free(TAKE(old.partial));
        held_file_announce(held);
    }
    *file = (struct mirrored_file){*record, .asked_ns = record->size > 0 ? old.asked_ns : 0,
                                   old.is_being_copied, old.cannot_be_kept, old.partial};
    held->table->copies += mirrored_file_has_copy(file) - mirrored_file_has_copy(&old);
    held->table->bytes += record->size - old.record.size;
}
