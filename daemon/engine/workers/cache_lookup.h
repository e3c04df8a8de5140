/* Looks a sample's values up in the sample cache, and adds them to it. */
#pragma once

#include "cache/memory/cache_table.h"
#include "engine/workers/sample.h"

/* Call once the fields are set up. `label` names the dataset in `feedctl cache`. */
int sample_cache_enable(struct pipeline *pipeline, const Wire__Open *request, const char *label,
                        struct error *error);

/* Starts zeroed. */
struct cache_lookup {
    enum cache_lookup_state {
        LOOKUP_NOT_BEGUN,
        LOOKUP_BYPASSED, /* the sample is read as if there were no cache */
        LOOKUP_FILLING,  /* this job puts the values into the cache, so it needs them whole */
        LOOKUP_WAITING,  /* for another job, which is filling the entry */
        LOOKUP_CHECKING, /* that the entry's files have not changed */
        LOOKUP_HIT,
    } state;
    struct cache_table_entry *entry;
    struct cached_file *files; /* the files read so far, or those still to check */
    uint64_t checked_ns;       /* the earliest time at which one of them was checked */
};

/*
 * Starts the lookup, or resumes it after a wait. In LOOKUP_CHECKING, sets `read` to a request for
 * no bytes, which checks a file's version.
 */
enum cache_lookup_state cache_lookup_advance(struct cache_lookup *lookup,
                                             const struct pipeline *pipeline, struct sample *sample,
                                             struct read_request *read);

/* Call after that check, whether it succeeded or not. */
void cache_lookup_note_check(struct cache_lookup *lookup, const struct read_request *read);

/* Whether seek tables are of any use to the sample. */
bool cache_lookup_wants_tables(const struct cache_lookup *lookup, const struct pipeline *pipeline);

/* On a hit, gives the sample its values. Call between sample_look_up() and sample_gather(). */
void cache_lookup_apply(struct cache_lookup *lookup, const struct pipeline *pipeline,
                        struct sample *sample);

/* Call after each successful read of the sample. The file had `version` at `checked_ns`. */
void cache_lookup_note_read(struct cache_lookup *lookup, const struct sample *sample,
                            const struct file_version *version, uint64_t checked_ns);

/* For a sample that has all its values. In LOOKUP_FILLING, caches them if they fit. */
void cache_lookup_keep(struct cache_lookup *lookup, const struct pipeline *pipeline,
                       struct sample *sample, struct field_worker *worker);

/* Call when the sample's values are no longer used. The lookup can then begin again. */
void cache_lookup_end(struct cache_lookup *lookup);
