/*
 * feedctl index: writes an index file for each WebDataset shard.
 *
 * With the source option "dali_index", the engine gives each sample's part of its shard's file as a
 * field, and the file's name with a shard's first sample. So this is an ordinary pass.
 */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "client/feedctl/dataset.h"
#include "common/draft.h"
#include "common/url.h"
#include "common/util.h"

#define BATCH_SIZE 1024

enum {
    NAME_FIELD,
    TEXT_FIELD
};

#define FIELDS                                                                 \
    "[{\"name\": \"name\", \"type\": \"Bytes\", \"key\": \"__index_name__\"}," \
    " {\"name\": \"text\", \"type\": \"Bytes\", \"key\": \"__index_text__\"}]"

struct writer {
    const char *folder;
    json_t *paths; /* an object whose keys are the files that were begun */
    struct draft draft;
    FILE *file; /* writes to the draft */
};

static void writer_cleanup(struct writer *writer)
{
    if (writer->file)
        fclose(writer->file);
    draft_cleanup(&writer->draft);
    json_decref(writer->paths);
}

static int end_file(struct writer *writer, struct error *error)
{
    if (!writer->file)
        return 0;
    if (fclose(TAKE(writer->file)) != 0)
        return fail(error, errno, "cannot write %s: %m", writer->draft.path);
    int result = draft_publish(&writer->draft, error);
    draft_cleanup(&writer->draft);
    return result;
}

static int begin_file(struct writer *writer, const struct feedd_tensor *name, struct error *error)
{
    int length = (int)name->shape[0];
    AUTO_FREE char *path = text_format("%s/%.*s", writer->folder, length, (char *)name->data);
    AUTO_FREE char *suffix = text_format(".%d.part", getpid());
    if (!path || !suffix)
        return fail_no_memory(error);
    if (memchr(name->data, '/', (size_t)length))
        return fail(error, EINVAL, "%s cannot be the name of an index file", path);
    if (json_object_get(writer->paths, path))
        return fail(error, EINVAL,
                    "two shards would both have the index file %s: give each folder of shards an "
                    "--output of its own",
                    path);
    if (json_object_set_new_nocheck(writer->paths, path, json_true()) < 0)
        return fail_no_memory(error);
    if (draft_create(&writer->draft, path, suffix, 0666, error) < 0)
        return error->code;
    AUTO_CLOSE int fd = fcntl(writer->draft.fd, F_DUPFD_CLOEXEC, 0);
    if (fd < 0 || !(writer->file = fdopen(fd, "w")))
        return fail(error, errno, "cannot write %s: %m", path);
    take_fd(&fd);
    return 0;
}

static int write_row(struct writer *writer, const struct feedd_batch *batch, uint32_t row,
                     struct error *error)
{
    struct feedd_tensor name, text;
    if (feedd_batch_ragged_row(batch, NAME_FIELD, row, &name) < 0 ||
        feedd_batch_ragged_row(batch, TEXT_FIELD, row, &text) < 0)
        return fail(error, EIO, "%s", feedd_error_message());
    if (name.shape[0] > 0 && (end_file(writer, error) < 0 || begin_file(writer, &name, error) < 0))
        return error->code;
    if (!writer->file)
        return fail(error, EPROTO, "the daemon named no index file");
    if (fwrite(text.data, (size_t)text.shape[0], 1, writer->file) != 1)
        return fail(error, errno, "cannot write %s: %m", writer->draft.path);
    return 0;
}

static int write_files(struct writer *writer, struct feedd_loader *loader, struct error *error)
{
    uint64_t samples = feedd_loader_dataset_size(loader);
    for (uint64_t done = 0; done < samples;) {
        struct feedd_batch *batch = NULL;
        if (feedd_loader_next(loader, -1, &batch) < 0)
            return fail(error, EIO, "%s", feedd_error_message());
        int result = 0;
        for (uint32_t row = 0; result == 0 && row < feedd_batch_rows(batch); row++, done++)
            result = write_row(writer, batch, row, error);
        feedd_batch_release(batch);
        if (result < 0)
            return result;
        if (progress_is_due())
            fprintf(stderr, "feedctl: writing: %" PRIu64 " of %" PRIu64 " samples\n", done,
                    samples);
    }
    return end_file(writer, error);
}

static int print_result(const struct command *command, size_t files, uint64_t samples)
{
    AUTO_FREE char *folder = text_escaped(command->output);
    if (command->as_json || !folder)
        return print_json(json_pack("{s:s, s:I, s:I}", "output", folder, "files", (json_int_t)files,
                                    "samples", (json_int_t)samples));
    printf("wrote %zu index file%s for %" PRIu64 " samples to %s\n", files, files == 1 ? "" : "s",
           samples, folder);
    return EXIT_SUCCESS;
}

static int write_index(const struct command *command, struct feedd_loader *loader)
{
    AUTO(writer) struct writer writer = {command->output, .paths = json_object()};
    struct error error;
    if (write_files(&writer, loader, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    return print_result(command, json_object_size(writer.paths), feedd_loader_dataset_size(loader));
}

/* Before the scan, which can take an hour. */
static int prepare_folder(const char *folder, struct error *error)
{
    AUTO_FREE char *inside = text_format("%s/.", folder);
    if (!inside)
        return fail_no_memory(error);
    if ((mkdir(folder, 0777) < 0 && errno != EEXIST) || access(inside, W_OK) < 0)
        return fail(error, errno, "cannot write in %s: %m", folder);
    return 0;
}

int index_shards(const struct command *command)
{
    if (!command->output || is_url(command->output))
        return complain("index needs --output, a folder on this machine", "", EXIT_USAGE);
    struct error error;
    if (prepare_folder(command->output, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    struct feedd_options options = dataset_options(command);
    options.source_options = "{\"dali_index\": true}";
    options.fields = FIELDS;
    options.batch_size = BATCH_SIZE;
    struct feedd_loader *loader = NULL;
    if (feedd_loader_open(&options, &loader) < 0)
        return complain("", feedd_error_message(), EXIT_FAILURE);
    int status = write_index(command, loader);
    feedd_loader_close(loader);
    return status;
}
