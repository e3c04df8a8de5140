#include "client/feedctl/trace_file.h"

#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "common/cleanup.h"

#define SIGNATURE "{\"otherData\":{\"writer\":\"feedctl trace\"},\"traceEvents\":["

static bool has_signature(int fd)
{
    char start[sizeof(SIGNATURE)] = "";
    return pread(fd, start, strlen(SIGNATURE), 0) > 0 && strcmp(start, SIGNATURE) == 0;
}

static int open_earlier_trace(const char *path, struct error *error)
{
    struct stat status;
    bool is_file = lstat(path, &status) == 0 && S_ISREG(status.st_mode);
    AUTO_CLOSE int fd = is_file ? open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC) : -1;
    if (is_file && fd < 0)
        return fail(error, errno, "cannot write %s: %m", path);
    if (!is_file || !has_signature(fd))
        return fail(error, EEXIST, "%s exists, and is no earlier trace: give another --output",
                    path);
    return take_fd(&fd);
}

int trace_file_open(struct trace_file *file, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0 && errno != EEXIST)
        return fail(error, errno, "cannot write %s: %m", path);
    if (fd < 0 && (fd = open_earlier_trace(path, error)) < 0)
        return error->code;
    if (flock(fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(error, EBUSY, "another trace is being written to %s", path);
    FILE *out = ftruncate(fd, 0) == 0 ? fdopen(fd, "w") : NULL;
    if (!out)
        return fail(error, errno, "cannot write %s: %m", path);
    take_fd(&fd);
    *file = (struct trace_file){out, .path = path};
    /* Flush the signature now, so that a killed run's file is still known as a trace. */
    if (fputs(SIGNATURE, out) < 0 || fflush(out) != 0)
        file->failure = errno;
    return 0;
}

int trace_file_close(struct trace_file *file, struct error *error)
{
    fputs("\n]}\n", file->out);
    if (fclose(TAKE(file->out)) != 0)
        file->failure = file->failure ?: errno;
    if (file->failure)
        return fail(error, file->failure, "cannot write %s: %s", file->path,
                    strerror(file->failure));
    return 0;
}

static void write_event(struct trace_file *file, json_t *event)
{
    json_auto_t *owned = event;
    if (file->failure)
        return;
    if (!owned)
        file->failure = ENOMEM;
    else if (fputs(file->has_events ? ",\n" : "\n", file->out) < 0 ||
             json_dumpf(owned, file->out,
                        JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9)))
        file->failure = errno ?: EIO;
    file->has_events = true;
}

/* Whole numbers nest exactly, where a reader would round fractions. */
static json_int_t microseconds(uint64_t ns)
{
    return (json_int_t)(ns / 1000);
}

void trace_name_process(struct trace_file *file, unsigned process, const char *name)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:{s:s}}", "ph", "M", "name", "process_name",
                                "pid", process, "args", "name", name));
}

void trace_name_track(struct trace_file *file, struct track track, const char *name)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:i, s:{s:s}}", "ph", "M", "name", "thread_name",
                                "pid", track.process, "tid", track.thread, "args", "name", name));
}

void trace_slice(struct trace_file *file, struct track track, const char *name, uint64_t begin_ns,
                 uint64_t end_ns, json_t *arguments)
{
    json_int_t begin = microseconds(begin_ns), duration = microseconds(end_ns) - begin;
    if (duration <= 0 && !arguments)
        return;
    write_event(file, json_pack("{s:s, s:s, s:i, s:i, s:I, s:I, s:o*}", "ph", "X", "name", name,
                                "pid", track.process, "tid", track.thread, "ts", begin, "dur",
                                duration, "args", arguments));
}

void trace_counter(struct trace_file *file, unsigned process, const char *name, const char *unit,
                   uint64_t time_ns, double value)
{
    write_event(file, json_pack("{s:s, s:s, s:i, s:I, s:{s:f}}", "ph", "C", "name", name, "pid",
                                process, "ts", microseconds(time_ns), "args", unit, value));
}
