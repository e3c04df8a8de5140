/* A corpus of token files, end to end. */
#include <inttypes.h>
#include <stdio.h>

#include "base/parallel.h"
#include "common/text.h"
#include "common/util.h"
#include "source/tokens/corpus.h"
#include "source/tokens/detect.h"
#include "source/tokens/litdata.h"

#define MAX_TOKENS (UINT64_C(1) << 60)

#define MIN_ZEROED_TOKENS 1024
#define MAX_BYTES_CHECKED (16 * MIB)

struct track_files {
    struct strings paths;
    struct token_file *files;
};

struct files {
    struct corpus corpus;
    struct track_files tracks[TRACKS];
    size_t count;                             /* in each track */
    uint64_t *first_tokens, *first_documents; /* of each file */
};

struct opening {
    const struct corpus_request *request;
    enum track track;
    struct track_files *files;
};

static const struct files *files_of(const struct corpus *corpus)
{
    return CONTAINER_OF(corpus, struct files, corpus);
}

static int read_numbers(const struct corpus *corpus, enum track track, uint64_t first,
                        uint64_t count, struct fetch *fetch, struct stretch *stretch,
                        struct error *error)
{
    const struct files *files = files_of(corpus);
    size_t number = last_at_most(files->first_tokens, files->count, first);
    const struct token_file *file = &files->tracks[track].files[number];
    size_t width = dtype_size(file->dtype);
    first -= files->first_tokens[number];
    stretch->count = MIN(count, file->tokens - first);
    stretch->value.dtype = file->dtype;
    stretch->swapped = file->swapped;
    return fetch_bytes(fetch, &file->file, file->offset + first * width, stretch->count * width,
                       &stretch->value.bytes, error);
}

static bool find_flat(const struct corpus *corpus, uint64_t token, struct flat_tokens *flat)
{
    const struct files *files = files_of(corpus);
    size_t number = last_at_most(files->first_tokens, files->count, token);
    const struct token_file *file = &files->tracks[TRACK_TOKENS].files[number];
    token -= files->first_tokens[number];
    *flat = (struct flat_tokens){&file->file, file->dtype,
                                 file->offset + token * dtype_size(file->dtype), token,
                                 file->tokens - token};
    return !file->swapped;
}

static void locate(const struct corpus *corpus, enum track track, uint64_t token,
                   struct sample_name *name)
{
    const struct files *files = files_of(corpus);
    size_t number = last_at_most(files->first_tokens, files->count, token);
    source_file_path(&files->tracks[track].files[number].file, name->path);
    snprintf(name->label, sizeof(name->label), "token %" PRIu64,
             token - files->first_tokens[number]);
}

static int list_starts(const struct corpus *corpus, uint64_t first, uint64_t count,
                       uint64_t *starts, struct error *error)
{
    const struct files *files = files_of(corpus);
    while (count > 0 && first < corpus->documents) {
        size_t number = last_at_most(files->first_documents, files->count, first);
        const struct token_file *file = &files->tracks[TRACK_TOKENS].files[number];
        uint64_t own = first - files->first_documents[number];
        uint64_t listed = MIN(count, file->documents - own);
        if (token_file_list_starts(file, own, listed, starts, error) < 0)
            return error->code;
        for (uint64_t i = 0; i < listed; i++)
            *starts++ += files->first_tokens[number];
        first += listed;
        count -= listed;
    }
    if (count > 0)
        *starts = corpus->tokens;
    return 0;
}

static void free_files(struct corpus *corpus)
{
    struct files *files = CONTAINER_OF(corpus, struct files, corpus);
    for (struct track_files *track = files->tracks; track < files->tracks + TRACKS; track++) {
        for (size_t i = 0; track->files && i < track->paths.count; i++)
            token_file_cleanup(&track->files[i]);
        free(track->files);
        strings_cleanup(&track->paths);
    }
    free(files->first_tokens);
    free(files->first_documents);
    free(files);
}

static const struct corpus_kind files_kind = {read_numbers, locate, list_starts, free_files,
                                              find_flat};

/* 1 if `pattern` names something, and 0 if not. Either way it may add to `paths`. */
static int expand_existing(struct store *store, const char *pattern, struct strings *paths,
                           struct error *error)
{
    size_t before = paths->count;
    int result = pattern_expand(store, pattern, paths, error);
    if (result < 0)
        return result == -EINVAL && paths->count == before ? 0 : result;
    return path_exists(store, paths->items[before], strlen(paths->items[before]), error);
}

/* A folder of litdata's stands for its chunks. */
static int add_found(struct store *store, const struct strings *found, struct strings *paths,
                     struct error *error)
{
    for (size_t i = 0; i < found->count; i++) {
        const char *path = found->items[i];
        /* The usual names of token files save a look-up each. */
        int listed = has_extension(path, ".bin .idx .npy .ds")
                         ? 0
                         : litdata_list_folder(store, path, paths, error);
        if (listed < 0)
            return listed;
        if (!listed && strings_add(paths, strdup(path)) < 0)
            return fail_no_memory(error);
    }
    return 0;
}

/* Also tries `pattern`.idx, since Megatron's users name a pair of files without the extension. */
static int expand(struct store *store, const char *pattern, struct strings *paths,
                  struct error *error)
{
    AUTO_FREE char *of_indexes = text_format("%s.idx", pattern);
    if (!of_indexes)
        return fail_no_memory(error);
    const char *const guesses[] = {pattern, of_indexes};
    for (size_t i = 0; i < ARRAY_SIZE(guesses); i++) {
        AUTO(strings) struct strings found = {0};
        int exists = expand_existing(store, guesses[i], &found, error);
        if (exists)
            return exists < 0 ? exists : add_found(store, &found, paths, error);
    }
    return pattern_expand(store, pattern, paths, error); /* to report the error */
}

static int compare_paths(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A pattern such as corpus* matches both files of a pair, whose tokens must come only once. */
static int drop_paired_indexes(struct strings *paths, struct error *error)
{
    AUTO_FREE char **bins = calloc(paths->count + 1, sizeof(*bins));
    if (!bins)
        return fail_no_memory(error);
    size_t bin_count = 0, kept = 0;
    for (size_t i = 0; i < paths->count; i++) {
        if (has_extension(paths->items[i], ".bin"))
            bins[bin_count++] = paths->items[i];
    }
    qsort(bins, bin_count, sizeof(*bins), compare_paths);
    for (size_t i = 0; i < paths->count; i++) {
        char bin[PATH_MAX], *path = paths->items[i];
        snprintf(bin, sizeof(bin), "%.*s.bin", (int)(strlen(path) - strlen(".idx")), path);
        if (has_extension(path, ".idx") &&
            bsearch(&(char *){bin}, bins, bin_count, sizeof(*bins), compare_paths))
            free(path);
        else
            paths->items[kept++] = path;
    }
    paths->count = kept;
    return 0;
}

/* An interrupted download or preallocating writer leaves a full-size file that ends in zeros. */

/* 1 if `count` tokens from `first` on are all 0. */
static int are_zeros(const struct token_file *file, struct file_reader *reader, uint64_t first,
                     uint64_t count, struct error *error)
{
    static const uint8_t zeros[4 * KIB];
    uint8_t bytes[sizeof(zeros)];
    uint64_t width = dtype_size(file->dtype), start = file->offset + first * width;
    for (uint64_t left = MIN(count * width, MAX_BYTES_CHECKED), size; left > 0; left -= size) {
        size = MIN(left, sizeof(bytes));
        if (file_read(reader, bytes, size, start + left - size, error) < 0)
            return error_prefix(error, "%s", file->file.name);
        if (memcmp(bytes, zeros, size) != 0)
            return 0;
    }
    return 1;
}

/*
 * Blocks. Fails with -EBADMSG, naming the file, if it starts with other tokens but ends in more
 * zeros than padding explains: over a row's worth, and all of its last document.
 */
static int refuse_zeroed_tail(const struct token_file *file, const struct token_options *options,
                              struct error *error)
{
    uint64_t count = MAX(options->seq_len + 1, MIN_ZEROED_TOKENS);
    /* Labels, a mask or a mark of 0 give zeros a meaning. */
    bool zeros_are_meant = options->track_count > 1 || (options->mark.kind && !options->mark.token);
    if (options->allow_zero_tail || zeros_are_meant || file->tokens <= count)
        return 0;
    AUTO(file_reader) struct file_reader reader = file_reader_for(&file->file);
    uint64_t first = file->tokens - count, last_document = first;
    int result = are_zeros(file, &reader, first, count, error);
    if (result <= 0)
        return result;
    if (file->documents &&
        token_file_list_starts(file, file->documents - 1, 1, &last_document, error) < 0)
        return error->code;
    if (last_document < first &&
        (result = are_zeros(file, &reader, last_document, first - last_document, error)) <= 0)
        return result;
    /* A file of nothing but zeros is a stand-in for data, as in a benchmark. */
    if ((result = are_zeros(file, &reader, 0, MIN_ZEROED_TOKENS, error)) != 0)
        return MIN(result, 0);
    return fail(error, EBADMSG,
                "%s: its last %" PRIu64 " tokens or more are all 0, as when a download or a writer "
                "stops early: make it again or, if they are padding, pass allow_zero_tail=True",
                file->file.name, count);
}

static int open_file(void *context, size_t number, struct error *error)
{
    const struct opening *opening = context;
    const struct corpus_request *request = opening->request;
    const char *path = opening->files->paths.items[number];
    struct token_file *opened = &opening->files->files[number];
    struct source_file file;
    if (source_advance(&request->source, 1, error) < 0 ||
        source_file_find(request->source.store, path, &file, error) < 0 ||
        token_file_open(&file, request->options, opening->track, opened, error) < 0)
        return error->code;
    return refuse_zeroed_tail(opened, request->options, error);
}

static int open_track(const struct corpus_request *request, enum track track,
                      struct track_files *files, struct error *error)
{
    const struct strings *patterns = &request->patterns[track];
    for (size_t i = 0; i < patterns->count; i++) {
        if (expand(request->source.store, patterns->items[i], &files->paths, error) < 0)
            return error->code;
    }
    if (drop_paired_indexes(&files->paths, error) < 0)
        return error->code;
    if (!(files->files = calloc(files->paths.count + 1, sizeof(*files->files))))
        return fail_no_memory(error);
    struct opening opening = {request, track, files};
    if (litdata_find_chunks(request->source.store, &files->paths, files->files, error) < 0 ||
        parallel_for(files->paths.count, open_file, &opening, error) < 0)
        return error->code;
    for (struct token_file *file = files->files; file < files->files + files->paths.count; file++) {
        source_fingerprint_file(request->owner, &file->file);
        if (file->index.name)
            source_fingerprint_file(request->owner, &file->index);
        if (track == TRACK_TOKENS)
            request->owner->place_hash = hash_text(file->file.name, request->owner->place_hash);
    }
    return 0;
}

static int count_tokens(struct files *files, struct error *error)
{
    struct corpus *corpus = &files->corpus;
    files->count = files->tracks[TRACK_TOKENS].paths.count;
    files->first_tokens = calloc(files->count + 1, sizeof(uint64_t));
    files->first_documents = calloc(files->count + 1, sizeof(uint64_t));
    if (!files->first_tokens || !files->first_documents)
        return fail_no_memory(error);
    for (size_t i = 0; i < files->count; i++) {
        const struct token_file *file = &files->tracks[TRACK_TOKENS].files[i];
        if (file->tokens > MAX_TOKENS - corpus->tokens)
            return fail(error, EINVAL, "%s takes the corpus past 2^60 tokens", file->file.name);
        files->first_tokens[i + 1] = corpus->tokens += file->tokens;
        files->first_documents[i + 1] = corpus->documents += file->documents;
        if (!file->stores_documents && !corpus->first_unmarked)
            corpus->first_unmarked = file->file.name;
    }
    corpus->documents = corpus->first_unmarked ? 0 : corpus->documents;
    return 0;
}

static int check_parallel(const struct files *files, struct error *error)
{
    const struct track_files *tokens = &files->tracks[TRACK_TOKENS];
    const struct track_files *parallel = &files->tracks[TRACK_PARALLEL];
    if (parallel->paths.count != files->count)
        return fail(error, EINVAL, "there are %zu files of tokens, but %zu of labels or mask",
                    files->count, parallel->paths.count);
    for (size_t i = 0; i < files->count; i++) {
        const struct token_file *ours = &tokens->files[i], *theirs = &parallel->files[i];
        if (ours->tokens != theirs->tokens)
            return fail(error, EBADMSG,
                        "%s has %" PRIu64 " numbers of %s, but %s has %" PRIu64 " tokens",
                        theirs->file.name, theirs->tokens, dtype_text(theirs->dtype),
                        ours->file.name, ours->tokens);
    }
    return 0;
}

int corpus_open_files(const struct corpus_request *request, struct corpus **opened,
                      struct error *error)
{
    const struct token_options *options = request->options;
    if (options->tracks[TRACK_TOKENS].column || options->tracks[TRACK_PARALLEL].column)
        return fail(error, EINVAL, "%s is not MDS or Arrow, so it has no columns",
                    request->patterns[TRACK_TOKENS].items[0]);
    struct files *files = calloc(1, sizeof(*files));
    if (!files)
        return fail_no_memory(error);
    *opened = &files->corpus;
    files->corpus.kind = &files_kind;
    if (open_track(request, TRACK_TOKENS, &files->tracks[TRACK_TOKENS], error) < 0 ||
        count_tokens(files, error) < 0)
        return error->code;
    if (options->track_count == 1)
        return 0;
    /* Keep the version: indexes depend only on the tokens, whatever the labels are. */
    uint64_t version = request->owner->version;
    int result = open_track(request, TRACK_PARALLEL, &files->tracks[TRACK_PARALLEL], error);
    request->owner->version = version;
    return result ?: check_parallel(files, error);
}
