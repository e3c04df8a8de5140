/* Takes a sample's values from its loader's cache in memory, and puts them there. */
#pragma once

#include "engine/sample.h"
#include "storage/shelf.h"

/* Once the fields are finished. `label` names the dataset to operators. */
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
    struct shelf_entry *entry;
    struct cached_file *files; /* those gathered, or those yet to be checked */
    uint64_t checked_ns;       /* when the first of them was */
};

/* Begins, or goes on after a wait. While it is checking, `read` is a request for no bytes. */
enum cache_lookup_state cache_lookup_advance(struct cache_lookup *lookup,
                                             const struct pipeline *pipeline, struct sample *sample,
                                             struct read_request *read);

/* Follows the request of LOOKUP_CHECKING, whatever its outcome. */
void cache_lookup_note_check(struct cache_lookup *lookup, const struct read_request *read);

/* Whether seek tables are of any use to the sample. */
bool cache_lookup_wants_tables(const struct cache_lookup *lookup, const struct pipeline *pipeline);

/* Between looking seek tables up and gathering: gives the sample a hit's values. */
void cache_lookup_apply(struct cache_lookup *lookup, const struct pipeline *pipeline,
                        struct sample *sample);

/* Follows each good read of the sample's range. The file had `version` at `checked_ns`. */
void cache_lookup_note_read(struct cache_lookup *lookup, const struct sample *sample,
                            const struct file_version *version, uint64_t checked_ns);

/* For a sample that has all its values. In LOOKUP_FILLING, caches them if they fit. */
void cache_lookup_keep(struct cache_lookup *lookup, const struct pipeline *pipeline,
                       struct sample *sample, struct field_worker *worker);

/* When the sample's values are no longer used. The lookup can then begin again. */
void cache_lookup_end(struct cache_lookup *lookup);
