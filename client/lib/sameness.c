#include "client/lib/sameness.h"

#include <inttypes.h>
#include <string.h>

#define SAME_ARRAY(one, other, member)           \
    ((one)->n_##member == (other)->n_##member && \
     ((one)->n_##member == 0 ||                  \
      memcmp((one)->member, (other)->member, (one)->n_##member * sizeof(*(one)->member)) == 0))

static int check_dataset(const Wire__Dataset *first, const Wire__Dataset *again,
                         struct error *error)
{
    if (first->samples != again->samples)
        return fail(error, EIO, "it had %" PRIu64 " samples, and now has %" PRIu64, first->samples,
                    again->samples);
    if (first->names_hash != again->names_hash)
        return fail(error, EIO, "its files or classes have other names");
    if (first->sizes_hash != again->sizes_hash)
        return fail(error, EIO, "its files have other sizes");
    if (first->times_hash != again->times_hash)
        return fail(error, EIO, "some of its files have been written to");
    return 0;
}

static bool same_normalization(const Wire__Normalization *one, const Wire__Normalization *other)
{
    if (!one || !other)
        return one == other;
    /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): the bits are what must be equal */
    return one->dtype == other->dtype && SAME_ARRAY(one, other, gain) &&
           SAME_ARRAY(one, other, bias);
}

/* Ignores the field's offset in a slot, and a ragged field's share of the pool. */
static bool same_field(const Wire__Field *one, const Wire__Field *other)
{
    return strcmp(one->name, other->name) == 0 && strcmp(one->type, other->type) == 0 &&
           one->dtype == other->dtype && one->ragged == other->ragged &&
           !one->count_offset == !other->count_offset &&
           (one->ragged || (SAME_ARRAY(one, other, shape) && SAME_ARRAY(one, other, strides))) &&
           same_normalization(one->deferred, other->deferred);
}

int check_sameness(const Wire__Opened *first, const Wire__Opened *again, struct error *error)
{
    if (first->dataset->order_version != again->dataset->order_version)
        return fail(error, EPROTO, "the daemon now has order version %u, not %u",
                    again->dataset->order_version, first->dataset->order_version);
    if (check_dataset(first->dataset, again->dataset, error) < 0)
        return error_prefix(error, "the dataset has changed since the loader was opened");
    bool same = first->layout->n_fields == again->layout->n_fields;
    for (size_t i = 0; same && i < first->layout->n_fields; i++)
        same = same_field(first->layout->fields[i], again->layout->fields[i]);
    return same ? 0
                : fail(error, EPROTO, "the daemon would now give other fields, types or shapes");
}
