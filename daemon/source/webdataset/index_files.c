#include "source/webdataset/index_files.h"

#include <ctype.h>

#include "common/text.h"
#include "common/url.h"
#include "common/util.h"
#include "source/webdataset/dali_index.h"
#include "source/webdataset/tar_samples.h"

/* wds2idx writes a.idx by default, and scripts that call it often choose a.tar.idx. */
enum naming {
    REPLACES_EXTENSION,
    ADDS_EXTENSION,
    NAMINGS
};

static char *name_for(const char *shard, enum naming naming)
{
    size_t length = strlen(shard);
    if (naming == REPLACES_EXTENSION && has_extension(shard, ".tar"))
        length -= strlen(".tar");
    return text_format("%.*s.idx", (int)length, shard);
}

static void percent_decode(char *name)
{
    char *out = name;
    for (const char *in = name; *in; out++) {
        bool is_escape =
            *in == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2]);
        *out = is_escape ? (char)strtol((char[]){in[1], in[2], '\0'}, NULL, 16) : *in;
        in += is_escape ? 3 : 1;
    }
    *out = '\0';
}

static char *percent_encoded(const char *name)
{
    char *encoded = malloc(3 * strlen(name) + 1), *out = encoded;
    if (!encoded)
        return NULL;
    for (; *name; name++) {
        if (isalnum((unsigned char)*name) || strchr("-._~", *name))
            *out++ = *name;
        else
            out += sprintf(out, "%%%02X", (unsigned char)*name);
    }
    *out = '\0';
    return encoded;
}

static char *plain_name_for(const struct source_file *shard, enum naming naming)
{
    char *name = name_for(source_file_base_name(shard), naming);
    if (name && is_web_url(shard->name))
        percent_decode(name);
    return name;
}

char *index_file_name(const struct source_file *shard)
{
    return plain_name_for(shard, REPLACES_EXTENSION);
}

static char *path_for(const struct source_file *shard, const char *folder, enum naming naming)
{
    if (!folder)
        return name_for(shard->name, naming);
    AUTO_FREE char *plain = plain_name_for(shard, naming);
    AUTO_FREE char *name = plain && is_web_url(folder) ? percent_encoded(plain) : TAKE(plain);
    bool has_slash = folder[strlen(folder) - 1] == '/';
    return name ? text_format("%s%s%s", folder, has_slash ? "" : "/", name) : NULL;
}

void index_file_use_cleanup(struct index_file_use *use)
{
    free(TAKE(use->path));
    free(TAKE(use->problem));
}

/* wds2idx leaves out links and hidden files. If it lacks another member, the shard has changed. */
static int check_complete(const struct tar *tar, struct error *error)
{
    for (size_t i = 0; i < tar->count; i++) {
        const struct tar_member *member = &tar->members[i];
        if (!member->is_listed && !member->link && tar_find_field(member->name))
            return fail(error, EBADMSG, "it lacks %s", member->name);
    }
    return 0;
}

/* Errors do not name the file. */
static int list_with(struct tar_request request, const struct source_file *file, struct tar *tar,
                     struct error *error)
{
    AUTO(tar) struct tar listed = {0};
    request.listed = &listed;
    if (dali_index_read(file, &listed, error) < 0)
        return error->code;
    if (tar_list(&request, tar, error) < 0 || check_complete(tar, error) < 0)
        return error->code == -EBADMSG ? error_prefix(error, "it does not fit") : error->code;
    return 0;
}

static int note_problem(struct index_file_use *use, const struct error *problem,
                        struct error *error)
{
    use->problem = use->problem ?: text_escaped(problem->text);
    return use->problem ? 0 : fail_no_memory(error);
}

/* Returns 1 if the file has listed the shard, and 0 if it is missing or of no use. */
static int try_file(const struct tar_request *request, const char *path, bool is_named,
                    struct tar *tar, struct index_file_use *use, struct error *error)
{
    struct source_file file;
    int found = source_file_look_for(request->file->store, path, &file, error);
    /* A folder that the user has named must answer, and its URL may first need a fetcher. */
    if (found == 0 || (found < 0 && is_named))
        return found;
    int result = found < 0 ? found : list_with(*request, &file, tar, error);
    if (result == 0) {
        index_file_use_cleanup(use);
        return (use->path = text_escaped(path)) ? 1 : fail_no_memory(error);
    }
    /* If the fault is the shard's own, the scan will meet it too. */
    if (result != -EBADMSG && result != -EIO && result != -EINVAL)
        return result;
    tar_cleanup(tar);
    *tar = (struct tar){0};
    error_prefix(error, "%s", path);
    return note_problem(use, error, error);
}

int index_file_list_shard(const struct tar_request *request, const char *folder, struct tar *tar,
                          struct index_file_use *use, struct error *error)
{
    bool has_two_names = has_extension(request->file->name, ".tar");
    for (enum naming naming = 0; naming < (has_two_names ? NAMINGS : 1); naming++) {
        AUTO_FREE char *path = path_for(request->file, folder, naming);
        int result =
            path ? try_file(request, path, folder != NULL, tar, use, error) : fail_no_memory(error);
        if (result != 0)
            return MIN(result, 0);
    }
    if (tar_list(request, tar, error) < 0)
        return error->code;
    if (!folder || tar->count == 0)
        return 0;
    AUTO_FREE char *missing = path_for(request->file, folder, REPLACES_EXTENSION);
    if (!missing)
        return fail_no_memory(error);
    fail(error, ENOENT, "%s: it does not exist, or may not be read", missing);
    return note_problem(use, error, error);
}
