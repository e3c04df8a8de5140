#include "source/webdataset/tar_samples.h"

#include "common/hash_table.h"
#include "common/util.h"

typedef int (*member_order)(const void *left, const void *right);

#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

char *tar_find_field(char *name)
{
    char *slash = strrchr(name, '/'), *base = slash ? slash + 1 : name, *dot = strchr(base, '.');
    size_t top = strcspn(name, "/");
    bool is_metadata =
        top >= 4 && strncmp(name, "__", 2) == 0 && strncmp(name + top - 2, "__", 2) == 0;
    return dot && dot != base && !is_metadata ? dot + 1 : NULL;
}

static int by_key(const void *left_member, const void *right_member)
{
    const struct sample_member *left = left_member, *right = right_member;
    return strcmp(left->key, right->key);
}

static int by_key_and_archive(const void *left_member, const void *right_member)
{
    const struct sample_member *left = left_member, *right = right_member;
    return by_key(left, right) ?: COMPARE(left->member->archive, right->member->archive);
}

static int by_field(const void *left_member, const void *right_member)
{
    const struct sample_member *left = left_member, *right = right_member;
    return strcasecmp(left->field, right->field);
}

static int by_sample(const void *left_member, const void *right_member)
{
    const struct sample_member *left = left_member, *right = right_member;
    return COMPARE(left->first, right->first) ?: COMPARE(left->member, right->member);
}

static bool begins_sample(const struct sample_member *member)
{
    return member->first == member->member;
}

/* Makes a sample of each run of neighbours with one key. Returns the number of runs. */
static size_t group_neighbours(struct sample_member *members, size_t count)
{
    size_t runs = 0;
    for (size_t i = 0; i < count; i++) {
        bool continues = i > 0 && by_key_and_archive(&members[i - 1], &members[i]) == 0;
        members[i].first = continues ? members[i - 1].first : members[i].member;
        runs += !continues;
    }
    return runs;
}

/* Returns 1 if two runs may share a key. Uses hashes, so that a grouped shard is never sorted. */
static int has_repeated_key(const struct sample_member *members, size_t count, size_t runs,
                            struct error *error)
{
    AUTO(hash_table) struct hash_table seen = {0};
    if (!hash_table_reserve(&seen, sizeof(uint64_t), runs))
        return fail_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        if (begins_sample(&members[i]))
            hash_table_add(&seen, sizeof(uint64_t), hash_text(members[i].key, 0) ?: 1);
    }
    return seen.count < runs;
}

/* How many members, from the first on, compare equal. */
static size_t count_equal(const struct sample_member *members, size_t count, member_order order)
{
    size_t equal = 1;
    while (equal < count && order(members, &members[equal]) == 0)
        equal++;
    return equal;
}

/* Sorts the members by field. Returns how often the commonest field comes, and names it. */
static size_t find_commonest_field(struct sample_member *members, size_t count, const char **field)
{
    qsort(members, count, sizeof(*members), by_field);
    size_t most = 0;
    for (size_t i = 0, equal; i < count; i += equal) {
        equal = count_equal(&members[i], count - i, by_field);
        *field = equal > most ? members[i].field : *field;
        most = MAX(most, equal);
    }
    return most;
}

static void join(struct sample_member *members, size_t count)
{
    const struct tar_member *first = members->first;
    for (size_t i = 1; i < count; i++)
        first = MIN(first, members[i].first);
    for (size_t i = 0; i < count; i++)
        members[i].first = first;
}

/* For the members of one archive that have one key. */
static int group_archive(struct sample_member *members, size_t count, struct error *error)
{
    const char *field = NULL;
    size_t repeats = find_commonest_field(members, count, &field), runs = 0;
    if (repeats == 1)
        join(members, count);
    for (size_t i = 0; i < count; i++)
        runs += begins_sample(&members[i]);
    if (repeats >= runs)
        return 0;
    return fail(error, EBADMSG,
                "sample '%s' has the field '%s' twice, and its members lie apart, so it is not "
                "clear which belong together: extract the shard and make it again",
                members->key, field);
}

/* For the members that have one key. */
static int group_key(struct sample_member *members, size_t count, struct error *error)
{
    const char *field = NULL;
    if (find_commonest_field(members, count, &field) == 1) {
        join(members, count);
        return 0;
    }
    qsort(members, count, sizeof(*members), by_key_and_archive);
    for (size_t i = 0, equal; i < count; i += equal) {
        equal = count_equal(&members[i], count - i, by_key_and_archive);
        if (group_archive(&members[i], equal, error) < 0)
            return error->code;
    }
    return 0;
}

int tar_group_samples(struct sample_member *members, size_t count, struct error *error)
{
    int is_scattered = has_repeated_key(members, count, group_neighbours(members, count), error);
    if (is_scattered <= 0)
        return is_scattered;
    qsort(members, count, sizeof(*members), by_key);
    for (size_t i = 0, equal; i < count; i += equal) {
        equal = count_equal(&members[i], count - i, by_key);
        if (group_key(&members[i], equal, error) < 0)
            return error->code;
    }
    qsort(members, count, sizeof(*members), by_sample);
    return 0;
}
