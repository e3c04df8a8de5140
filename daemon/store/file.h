/* The files of a dataset. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/error.h"
#include "common/list.h"
#include "store/store.h"

/* The strings must outlive every read. Files are compared by the address of `name`. */
struct source_file {
    struct store *store;
    const char *directory; /* NULL if `name` is the whole path */
    const char *name;
    uint64_t size;               /* when the dataset was opened */
    struct file_version version; /* for caches, never for fingerprints */
    uint64_t device;
    bool is_folder;
    bool is_local; /* on a disk or in memory of this machine */
    bool is_copy;  /* unpacked into the cache, and so in another store than its dataset */
};

/* What an index keeps of a file that a folder or a manifest lists. */
struct listed_file {
    uint64_t size;
    uint64_t traits; /* packed: its version, and whether it shares its lister's device */
};

struct listed_file listed_file_of(const struct file_status *status,
                                  const struct source_file *lister);

/* The listing of a file by itself. */
struct listed_file listed_file_alone(const struct source_file *file);

/* Fills in `file`, whose name is set, from its entry in an index. */
void source_file_from_listing(struct source_file *file, struct listed_file listed,
                              const struct source_file *lister);

/* Borrows `path`. Fails with -EINVAL if it does not exist, or is neither a file nor a folder. */
int source_file_find(struct store *store, const char *path, struct source_file *file,
                     struct error *error);

/*
 * Converts the result of looking up `path` to 1 (it exists) or 0 (it does not). Returns a negative
 * errno if the lookup failed because of the storage or the machine.
 */
int lookup_outcome(int result, const char *path, struct error *error);

/* Whether the first `length` bytes of `path` exist. Returns as lookup_outcome() does. */
int path_exists(struct store *store, const char *path, size_t length, struct error *error);

/* Whether the folder has a file of this name. Returns as lookup_outcome() does. */
int folder_has(const struct source_file *folder, const char *name, struct error *error);

/* source_file_find() for a regular file that need not exist. Returns as lookup_outcome() does. */
int source_file_look_for(struct store *store, const char *path, struct source_file *file,
                         struct error *error);

/* pattern_expand_in(), among the store's files. */
int pattern_expand(struct store *store, const char *pattern, struct strings *paths,
                   struct error *error);

void source_file_path(const struct source_file *file, char path[PATH_MAX]);
const char *source_file_base_name(const struct source_file *file);

#define SOURCE_HEAD_SIZE 512

/*
 * Reads a file while a dataset opens. The reads block, and fail with -EBADMSG if the file is too
 * short. Errors do not name the file.
 */
struct file_reader {
    const struct source_file *file;
    struct read_request request;
};

/* Borrows `file`, which is opened at the first read and stays open until the cleanup. */
struct file_reader file_reader_for(const struct source_file *file);
void file_reader_cleanup(struct file_reader *reader);

int file_read(struct file_reader *reader, void *buffer, size_t size, uint64_t offset,
              struct error *error);

/* Evicts a range from the page cache, once it has been read. */
void file_reader_forget(const struct file_reader *reader, uint64_t offset, uint64_t length);

/* Like file_read(), but opens and closes the file for this one read. */
int source_file_read(const struct source_file *file, void *buffer, size_t size, uint64_t offset,
                     struct error *error);

/* Fails unless this client may read the object, which a listing of it does not show. */
int source_file_check_allowed(const struct source_file *file, struct error *error);

/* Reads the file's start. If the file is shorter than `head`, the rest of `head` is unchanged. */
int source_file_read_head(const struct source_file *file, uint8_t head[SOURCE_HEAD_SIZE],
                          struct error *error);

/* Whether the name ends in one of a list such as ".jpg .png", in any case. */
bool has_extension(const char *name, const char *extensions);

#define IMAGE_EXTENSIONS ".jpg .jpeg .png .ppm .bmp .pgm .tif .tiff .webp"
#define AUDIO_EXTENSIONS                                                                         \
    ".wav .wave .bwf .rf64 .w64 .flac .ogg .oga .opus .mp3 .mp2 .mp1 .aif .aiff .aifc .au .snd " \
    ".caf .sph .nist .voc .ircam .avr .paf .pvf .svx .8svx .wve"
