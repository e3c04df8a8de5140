#include "source/webdataset/dali_index.h"

#include <inttypes.h>

#include "common/text.h"
#include "common/util.h"

#define VERSION "v1.2"
#define MAX_FILE_SIZE GIB
#define BLANKS " \t\r"
#define MAX_DIGITS 18 /* so that sums of offsets and sizes cannot overflow */

static bool take_number(char **line, uint64_t *number)
{
    const char *word = strtok_r(NULL, BLANKS, line);
    if (!word || strlen(word) > MAX_DIGITS || word[strspn(word, "0123456789")])
        return false;
    *number = strtoull(word, NULL, 10);
    return true;
}

/* In place. A backslash that starts no escape of GNU tar's stays as it is. */
static void unescape(char *name)
{
    static const char letters[] = "\\abfnrtv", meanings[] = "\\\a\b\f\n\r\t\v";
    char *out = name;
    for (const char *in = name; *in;) {
        const char *letter = in[0] == '\\' && in[1] ? strchr(letters, in[1]) : NULL;
        if (letter) {
            *out++ = meanings[letter - letters];
            in += 2;
        } else if (in[0] == '\\' && strspn(in + 1, "01234567") >= 3) {
            *out++ = (char)((in[1] - '0') << 6 | (in[2] - '0') << 3 | (in[3] - '0'));
            in += 4;
        } else {
            *out++ = *in++;
        }
    }
    *out = '\0';
}

/* Returns 1, or 0 for a blank line. */
static int parse_sample(char *line, struct tar *listed, struct error *error)
{
    char *rest;
    size_t before = listed->count;
    /* The extension is skipped, since the name ends in it. */
    for (; strtok_r(line, BLANKS, &rest); line = NULL) {
        struct tar_member member = {0};
        char *name = NULL;
        if (!take_number(&rest, &member.offset) || !take_number(&rest, &member.size) ||
            !(name = strtok_r(NULL, BLANKS, &rest)))
            return fail(
                error, EBADMSG,
                "a member is not an extension, an offset, a size and a name without spaces");
        unescape(name);
        if (array_reserve(&listed->members, &listed->capacity, listed->count + 1, sizeof(member)) <
                0 ||
            !(member.name = strdup(name)))
            return fail_no_memory(error);
        listed->members[listed->count++] = member;
    }
    return listed->count > before;
}

static int parse_header(char *line, uint64_t *samples, struct error *error)
{
    char *rest;
    const char *version = strtok_r(line, BLANKS, &rest) ?: "";
    if (strcmp(version, "v1.1") == 0)
        return fail(error, EBADMSG, "it is of DALI's version 1.1, which has no names");
    if (strcmp(version, VERSION) != 0 || !take_number(&rest, samples))
        return fail(error, EBADMSG,
                    "it does not start with '" VERSION "' and a count, as DALI's index files do");
    return 0;
}

static int parse(char *text, struct tar *listed, struct error *error)
{
    uint64_t stated = 0, samples = 0;
    if (parse_header(strsep(&text, "\n"), &stated, error) < 0)
        return error->code;
    for (size_t line = 2; text; line++) {
        int found = parse_sample(strsep(&text, "\n"), listed, error);
        if (found < 0)
            return error_prefix(error, "line %zu", line);
        samples += (uint64_t)found;
    }
    if (samples != stated)
        return fail(error, EBADMSG, "it has %" PRIu64 " samples, but its first line says %" PRIu64,
                    samples, stated);
    return 0;
}

static int by_offset(const void *left_member, const void *right_member)
{
    const struct tar_member *left = left_member, *right = right_member;
    return (left->offset > right->offset) - (left->offset < right->offset);
}

int dali_index_read(const struct source_file *file, struct tar *listed, struct error *error)
{
    if (file->size > MAX_FILE_SIZE)
        return fail(error, EBADMSG, "it is over 1 GiB");
    AUTO_FREE char *text = calloc(1, file->size + 1);
    if (!text)
        return fail_no_memory(error);
    if (source_file_read(file, text, file->size, 0, error) < 0 ||
        parse(text + text_bom_size(text, file->size), listed, error) < 0)
        return error->code;
    if (listed->count > 1)
        qsort(listed->members, listed->count, sizeof(*listed->members), by_offset);
    return 0;
}

void dali_index_write_header(FILE *out, uint64_t samples)
{
    fprintf(out, VERSION " %" PRIu64 "\n", samples);
}

static void write_escaped(FILE *out, const char *text)
{
    for (; *text; text++) {
        if (*text == '\\')
            fputs("\\\\", out);
        else if ((unsigned char)*text <= ' ')
            fprintf(out, "\\%03o", (unsigned)*text);
        else
            fputc(*text, out);
    }
}

void dali_index_write_member(FILE *out, const char *key, const char *field, uint64_t offset,
                             uint64_t size)
{
    write_escaped(out, *field ? field : "."); /* a name may end in its dot, but no word is empty */
    fprintf(out, " %" PRIu64 " %" PRIu64 " ", offset, size);
    write_escaped(out, key);
    fputc('.', out);
    write_escaped(out, field);
}
