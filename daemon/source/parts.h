/* Sources that are made of others: mixes, splits, and datasets with renumbered classes. */
#pragma once

#include "order/order.h"
#include "source/source.h"

/* The parts of a mix. Any other source has none. */
static inline struct source_parts source_list_parts(const struct source *source)
{
    const struct source_format *format = source->format;
    return format->list_parts ? format->list_parts(source) : (struct source_parts){0};
}

/* The part that holds sample `*id`, with `*id` changed to match. Without parts, the source. */
static inline const struct source *source_part_of(const struct source *source, uint64_t *id)
{
    return source->format->list_parts ? source->format->locate(source, id) : source;
}

/* The sample that the built-in order has at the key's position. */
static inline uint64_t source_sample_at(const struct source *source, struct draw_key key,
                                        struct epoch_order order)
{
    if (source->format->sample_at)
        return source->format->sample_at(source, key, order);
    key.position = order_unrepeated(key.position, order.repeats);
    return order_in_blocks(key, source->samples, order.shuffle_block);
}

/* The sample to try in place of the damaged sample `id`. It comes from the same part. */
static inline uint64_t source_substitute(const struct source *source, uint64_t id,
                                         struct draw_key key, uint32_t failures)
{
    uint64_t id_in_part = id;
    const struct source *part = source_part_of(source, &id_in_part);
    return id - id_in_part + order_substitute(key, part->samples, failures);
}

/* Operations for a format's table. Each passes the call on to the source that locate() gives. */

static inline int forward_get(const struct source *source, uint64_t id, const char *column,
                              struct fetch *fetch, struct value *value, struct error *error)
{
    const struct source *holder = source->format->locate(source, &id);
    return holder->format->get(holder, id, column, fetch, value, error);
}

static inline void forward_describe(const struct source *source, uint64_t id,
                                    struct sample_name *name)
{
    const struct source *holder = source->format->locate(source, &id);
    holder->format->describe(holder, id, name);
}

static inline bool forward_find_record(const struct source *source, uint64_t id, const char *column,
                                       struct record *record)
{
    const struct source *holder = source->format->locate(source, &id);
    return holder->format->find_record && holder->format->find_record(holder, id, column, record);
}
