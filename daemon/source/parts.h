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

/* source_sample_at() for `count` positions, which are `stride` apart. */
static inline void source_samples_at(const struct source *source, struct draw_key key,
                                     struct epoch_order order, uint32_t stride, size_t count,
                                     uint64_t *ids)
{
    if (!source->format->sample_at && order.repeats <= 1 && order.shuffle_block == 1) {
        order_shuffled_samples(key, stride, source->samples, count, ids);
        return;
    }
    for (size_t i = 0; i < count; i++, key.position += stride)
        ids[i] = source_sample_at(source, key, order);
}

/* The source that makes the values of sample `*id`, with `*id` changed to match. */
static inline const struct source *source_holder_of(const struct source *source, uint64_t *id)
{
    while (source->format->forwards_values)
        source = source->format->locate(source, id);
    return source;
}

/* A format's find_records(), for a source from source_holder_of(). `records` starts zeroed. */
static inline bool source_find_records(const struct source *holder, uint64_t id, const char *column,
                                       struct records *records)
{
    return holder->format->find_records &&
           holder->format->find_records(holder, id, column, records);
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
