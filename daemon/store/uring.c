/*
 * The io_uring back end. Each request has one operation in flight: its open, then its reads.
 *
 * On NFS or FUSE, an open asks the server from within the call that submits it, as fstat and close
 * do. One silent server would stop every read, so files that are not local go to threads.
 */
#include <liburing.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>

#include "common/util.h"
#include "store/reader.h"
#include "store/rootfs.h"

#define QUEUE_ENTRIES (2 * READER_MAX_DEPTH)

struct uring_reader {
    struct reader reader;
    struct io_uring ring;
    struct reader *helper; /* NULL until a file is not local */
    int wake_fd;
    bool watching_wake_fd;
    unsigned in_ring; /* requests */
};

static struct uring_reader *uring_of(struct reader *reader)
{
    return CONTAINER_OF(reader, struct uring_reader, reader);
}

static void uring_free(struct reader *reader)
{
    struct uring_reader *uring = uring_of(reader);
    if (uring->helper)
        uring->helper->backend->free(uring->helper);
    io_uring_queue_exit(&uring->ring);
    close_fd(&uring->wake_fd);
    free(uring);
}

static bool can_open_files(struct io_uring *ring)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(ring);
    bool supported = probe && io_uring_opcode_supported(probe, IORING_OP_OPENAT2);
    io_uring_free_probe(probe);
    return supported;
}

static int uring_create(struct reader **reader, struct error *error)
{
    AUTO_FREE struct uring_reader *uring = calloc(1, sizeof(*uring));
    if (!uring)
        return fail_no_memory(error);
    AUTO_CLOSE int wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (wake_fd < 0)
        return fail(error, errno, "cannot create an eventfd: %m");

    int result = io_uring_queue_init(QUEUE_ENTRIES, &uring->ring, 0);
    if (result < 0)
        return fail(error, EOPNOTSUPP, "io_uring is not available: %s", strerror(-result));
    if (!can_open_files(&uring->ring)) {
        io_uring_queue_exit(&uring->ring);
        return fail(error, EOPNOTSUPP, "this kernel's io_uring cannot open files");
    }
    /* The kernel starts them as needed, but by default so few that one stuck disk takes all. */
    io_uring_register_iowq_max_workers(&uring->ring, (unsigned[]){READER_MAX_STUCK, 0});
    uring->reader.backend = &uring_backend;
    uring->wake_fd = take_fd(&wake_fd);
    *reader = &TAKE(uring)->reader;
    return 0;
}

static struct io_uring_sqe *next_entry(struct uring_reader *uring)
{
    struct io_uring_sqe *entry;
    while (!(entry = io_uring_get_sqe(&uring->ring))) {
        if (io_uring_submit(&uring->ring) < 0)
            usleep(1000);
    }
    return entry;
}

static void queue_read(struct uring_reader *uring, struct read_request *request)
{
    struct io_uring_sqe *entry = next_entry(uring);
    io_uring_prep_read(entry, request->fd, request->data + request->done,
                       (unsigned)read_next_size(request), request->offset + request->done);
    io_uring_sqe_set_data(entry, request);
}

static void uring_submit(struct reader *reader, struct read_request *request)
{
    struct uring_reader *uring = uring_of(reader);
    struct error ignored;
    if (!request->is_local &&
        (uring->helper || threads_create_helper(reader, &uring->helper, &ignored) == 0)) {
        uring->helper->backend->submit(uring->helper, request);
        return;
    }
    uring->in_ring++;
    if (request->lent_fd) {
        read_check_opened(request, request->lent_fd);
        queue_read(uring, request);
        return;
    }
    request->fd = -1;
    request->how = rootfs_how(ROOTFS_READ_FLAGS);
    struct io_uring_sqe *entry = next_entry(uring);
    io_uring_prep_openat2(entry, request->root_fd, request->path, &request->how);
    io_uring_sqe_set_data(entry, request);
}

/* Takes one operation's result and queues the next. False if there is none. */
static bool advance(struct uring_reader *uring, struct read_request *request, int outcome)
{
    if (request->fd < 0 && (outcome == -EAGAIN || outcome == -EINTR))
        outcome = rootfs_open(request->root_fd, request->path, ROOTFS_READ_FLAGS);
    int result = request->fd < 0 ? read_check_opened(request, outcome)
                                 : read_check_progress(request, outcome);
    if (result < 0 || request->done == request->length) {
        read_close(request);
        return false;
    }
    queue_read(uring, request);
    return true;
}

/* The kernel counts a thread that sleeps in a ring as waiting for I/O, even if none was asked for.
 */
static void sleep_outside_ring(struct uring_reader *uring, uint64_t timeout_ns)
{
    struct timespec timeout = timespec_of(timeout_ns);
    struct pollfd wake = {uring->wake_fd, POLLIN, 0};
    eventfd_t wakes;
    if (ppoll(&wake, 1, timeout_ns ? &timeout : NULL, NULL) > 0)
        eventfd_read(uring->wake_fd, &wakes);
}

static void submit_and_sleep(struct uring_reader *uring, uint64_t timeout_ns)
{
    if (!uring->watching_wake_fd) {
        struct io_uring_sqe *entry = next_entry(uring);
        io_uring_prep_poll_add(entry, uring->wake_fd, POLLIN);
        io_uring_sqe_set_data(entry, NULL);
        uring->watching_wake_fd = true;
    }
    struct timespec timeout = timespec_of(timeout_ns);
    struct __kernel_timespec limit = {timeout.tv_sec, timeout.tv_nsec};
    struct io_uring_cqe *first;
    int result = timeout_ns
                     ? io_uring_submit_and_wait_timeout(&uring->ring, &first, 1, &limit, NULL)
                     : io_uring_submit_and_wait(&uring->ring, 1);
    /* After EINTR or a passing shortage the entries stay queued, and the next call sends them. */
    if (result < 0 && result != -EINTR && result != -ETIME)
        usleep(1000);
}

static void uring_wait(struct reader *reader, uint64_t timeout_ns, struct read_list *finished)
{
    struct uring_reader *uring = uring_of(reader);
    if (uring->in_ring > 0)
        submit_and_sleep(uring, timeout_ns);
    else
        sleep_outside_ring(uring, timeout_ns);

    struct io_uring_cqe *completion;
    while (io_uring_peek_cqe(&uring->ring, &completion) == 0) {
        struct read_request *request = io_uring_cqe_get_data(completion);
        int outcome = completion->res;
        io_uring_cqe_seen(&uring->ring, completion);
        if (!request) {
            eventfd_t wakes;
            eventfd_read(uring->wake_fd, &wakes);
            uring->watching_wake_fd = false;
        } else if (!advance(uring, request, outcome)) {
            uring->in_ring--;
            STAILQ_INSERT_TAIL(finished, request, link);
        }
    }
    if (uring->helper)
        threads_collect(uring->helper, finished);
}

static void uring_wake(struct reader *reader)
{
    eventfd_write(uring_of(reader)->wake_fd, 1);
}

static void uring_set_stuck_count(struct reader *reader, unsigned count)
{
    struct reader *helper = uring_of(reader)->helper;
    if (helper)
        helper->backend->set_stuck_count(helper, count);
}

/* The kernel's own helper threads do not all follow the thread that submits. */
static void uring_confine(struct reader *reader, const struct cpuset *cpus)
{
    struct uring_reader *uring = uring_of(reader);
    io_uring_register_iowq_aff(&uring->ring, sizeof(*cpus), cpus->parts);
    if (uring->helper)
        uring->helper->backend->confine(uring->helper, cpus);
}

const struct reader_backend uring_backend = {
    .name = "uring",
    .create = uring_create,
    .free = uring_free,
    .submit = uring_submit,
    .wait = uring_wait,
    .wake = uring_wake,
    .set_stuck_count = uring_set_stuck_count,
    .confine = uring_confine,
};
