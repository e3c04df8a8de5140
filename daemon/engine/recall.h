/* Takes a sample's values from its loader's cache in memory, and puts them there. */
#pragma once

#include "engine/sample.h"
#include "storage/shelf.h"

/* Once the fields are finished. `label` names the dataset to operators. */
int recall_enable(struct pipeline *pipeline, const Wire__Open *request, const char *label,
                  struct error *error);

/* Starts zeroed. */
struct recall {
    enum recall_state {
        RECALL_UNASKED,
        RECALL_WITHOUT,  /* the sample takes the ordinary way */
        RECALL_MAKING,   /* its values must be got whole */
        RECALL_WAITING,  /* for another job, which is making them */
        RECALL_CHECKING, /* that their files have not changed */
        RECALL_FOUND,
    } state;
    struct shelf_entry *entry;
    struct cached_file *files; /* those gathered, or those yet to be checked */
    uint64_t checked_ns;       /* when the first of them was */
};

/* Begins, or goes on after a wait. While it is checking, `read` is a request for no bytes. */
enum recall_state recall_look_up(struct recall *recall, const struct pipeline *pipeline,
                                 struct sample *sample, struct read_request *read);

/* Follows such a request, whatever its outcome. */
void recall_note_check(struct recall *recall, const struct read_request *read);

/* Whether seek tables are of any use to the sample. */
bool recall_wants_tables(const struct recall *recall, const struct pipeline *pipeline);

/* Between looking those up and gathering: gives the sample what has been found. */
void recall_apply(struct recall *recall, const struct pipeline *pipeline, struct sample *sample);

/* Follows each good read of the sample's range. The file had `version` at `checked_ns`. */
void recall_note_read(struct recall *recall, const struct sample *sample,
                      const struct file_version *version, uint64_t checked_ns);

/* For a sample that has all its values. Keeps them if it is making them and they fit. */
void recall_keep(struct recall *recall, const struct pipeline *pipeline, struct sample *sample,
                 struct tools *tools);

/* When the sample's values are no longer used. It can then begin again. */
void recall_end(struct recall *recall);
