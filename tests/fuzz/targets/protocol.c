/* What a client sends: frames, their messages, and all that an Open asks for, up to a filled row.
 */
#include <endian.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "engine/device/handoff.h"
#include "engine/monitor_session.h"
#include "engine/pipeline_open.h"
#include "engine/workers/sample.h"
#include "proto/monitor.h"
#include "tests/fuzz/fuzz.h"

#define HEADER_SIZE 8
#define LENGTH_OFFSET 4
#define MAX_FILLED_SLOT (512 * KIB)

static void write_npy(const char *path, const char *dtype, const char *shape, size_t data_size)
{
    char file[512] = "\x93NUMPY\x01\x00\x76";
    snprintf(file + 10, 119, "{'descr': '%s', 'fortran_order': False, 'shape': %-65s}\n", dtype,
             shape);
    fuzz_write_file(path, file, 128 + data_size);
}

static void write_datasets(void)
{
    static const char image[] =
        "P6 5 4 255\n012345678901234567890123456789012345678901234567890123456789";
    static const char list[] = "images/a/0.ppm,cat\nimages/b/1.ppm,dog\n";
    fuzz_write_file("images/a/0.ppm", image, strlen(image));
    fuzz_write_file("images/b/1.ppm", image, strlen(image));
    fuzz_write_file("list.csv", list, strlen(list));
    fuzz_write_file("tokens.bin", list, strlen(list));
    write_npy("wave.npy", "<f4", "(2, 6)", 48);
    write_npy("grid.npy", "|u1", "(2, 4, 4)", 32);
    write_npy("count.npy", "<i8", "(2,)", 16);
}

static int gather(struct sample *sample, const struct pipeline *pipeline, struct error *error)
{
    struct read_request read;
    int result;
    while ((result = sample_gather(sample, pipeline, 0, pipeline->field_count, &read, error)) ==
           -EAGAIN) {
        read.data = sample_read_buffer(sample);
        REQUIRE(store_read(&read) == 0);
    }
    return result;
}

/* The last, as it is the one that would overrun the slot. */
static int fill_last_row(const struct pipeline *pipeline, struct error *error)
{
    static struct budget large_images = BUDGET_INIT;
    const struct slot_layout *layout = &pipeline->layout;
    AUTO_FREE uint8_t *slot = malloc(layout->report_offset);
    AUTO(field_worker) struct field_worker worker;
    REQUIRE(field_worker_init(&worker, &large_images) == 0 && slot);
    struct ragged_pool pool = {.memory = slot + layout->pool_offset,
                               .capacity = layout->pool_size,
                               .spill_fd = pipeline->spill_fd};
    struct sample sample = {0};
    int result = gather(&sample, pipeline, error);
    if (result == 0)
        result = sample_fill(&sample, pipeline, &worker, (struct draw_key){.seed = pipeline->seed},
                             slot, &pool, pipeline->batch_size - 1, error);
    sample_reset(&sample, pipeline);
    return result;
}

/* An image between two steps may have 2^30 pixels, which would take minutes and gigabytes here. */
static bool may_make_huge_image(const char *json)
{
    if (!strstr(json, "\"op\""))
        return false;
    for (size_t digits; *json; json += digits ?: 1) {
        if ((digits = strspn(json, "0123456789")) >= 4)
            return true;
    }
    return false;
}

static int handle_open(const Wire__Open *request, struct error *error)
{
    struct handoff handoff = {0};
    struct source_progress progress = {0};
    AUTO(pipeline) struct pipeline *pipeline = NULL;
    if (handoff_init(&handoff, request, error) < 0 ||
        pipeline_open(request, dup(fuzz_folder_fd()), NULL,
                      &(struct pipeline_settings){.memory_caches = fuzz_memory_caches()}, &progress,
                      &pipeline, error) < 0)
        return error->code;
    bool fillable = pipeline->field_count && pipeline->layout.slot_size <= MAX_FILLED_SLOT &&
                    !may_make_huge_image(request->transform) &&
                    !may_make_huge_image(request->fields);
    return fillable ? fill_last_row(pipeline, error) : 0;
}

/* A monitor's page, filled with copies of the message that opened it. */
static int make_page(const Wire__Message *message)
{
    static uint8_t page[sizeof(struct monitor_page)];
    size_t size = wire__message__get_packed_size(message);
    memset(page, 0, sizeof(page));
    for (size_t at = 0; at + size <= sizeof(page); at += size)
        wire__message__pack(message, page + at);
    int fd = memfd_create("page", 0);
    REQUIRE(fd >= 0 && write(fd, page, sizeof(page)) == sizeof(page));
    return fd;
}

/* Up to the status that the engine would send. */
static int handle_open_monitor(const Wire__Message *message, struct error *error)
{
    static const struct peer_handlers unused;
    struct connection connection = {
        .base = event_base_new(), .client_timeout = 1, .alert_window = 1};
    int ends[2];
    REQUIRE(connection.base && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE((connection.client = peer_new(connection.base, ends[0], KIB, &unused, NULL)));
    AUTO_CLOSE int page_fd = make_page(message);
    struct monitor_session *session;
    int result = monitor_session_open(&connection, message->open_monitor, &session, error)
                     ?: monitor_session_attach(session, page_fd, error);
    if (result == 0) {
        Wire__StreamStatus status = WIRE__STREAM_STATUS__INIT;
        monitor_session_describe(session, 1, &status);
        wire__stream_status__free_unpacked(wire_copy(&status.base), NULL);
    }
    monitor_session_free(session);
    connection_stop_waiting(&connection);
    peer_free(connection.client);
    event_base_free(connection.base);
    close(ends[1]);
    return result;
}

/* False once the channel has failed. */
static bool take_messages(struct channel *channel)
{
    for (;;) {
        AUTO(wire_message) Wire__Message *message = NULL;
        struct error error = {0};
        int passed_fd, result = channel_receive(channel, &message, &passed_fd, &error);
        if (result == -EAGAIN)
            return true;
        if (result == 0 && message->body_case == WIRE__MESSAGE__BODY_OPEN)
            result = handle_open(message->open, &error);
        else if (result == 0 && message->body_case == WIRE__MESSAGE__BODY_OPEN_MONITOR)
            result = handle_open_monitor(message, &error);
        if (result < 0) {
            fuzz_refused(&error);
            return false;
        }
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, write_datasets);
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    AUTO(channel) struct channel *channel = channel_new(ends[0], MAX_REQUEST_SIZE);
    /* In two pieces, cut at a place that varies. */
    size_t cut = size ? data[size - 1] % size : 0;
    REQUIRE(write(ends[1], data, cut) == (ssize_t)cut);
    if (take_messages(channel)) {
        REQUIRE(write(ends[1], data + cut, size - cut) == (ssize_t)(size - cut));
        take_messages(channel);
    }
    close(ends[1]);
    return 0;
}

static void mutate_string(char **string, unsigned seed)
{
    char text[4 * KIB];
    size_t size = MIN(strlen(*string), sizeof(text) - 1);
    memcpy(text, *string, size);
    size = fuzz_mutate_text((uint8_t *)text, size, sizeof(text), seed);
    if (*string != protobuf_c_empty_string)
        free(*string);
    *string = strndup(text, size);
}

/* Mostly changes the JSON inside an Open, and then makes the lengths around it right again. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    AUTO(wire_message) Wire__Message *message = NULL;
    if (size > HEADER_SIZE && rand_r(&seed) % 4 != 0)
        message = wire__message__unpack(NULL, size - HEADER_SIZE, data + HEADER_SIZE);
    if (!message || message->body_case != WIRE__MESSAGE__BODY_OPEN)
        return LLVMFuzzerMutate(data, size, capacity);
    Wire__Open *request = message->open;
    char **texts[] = {&request->transform, &request->fields, &request->source_options,
                      &request->batch_transform};
    size_t choice = (size_t)rand_r(&seed) % ARRAY_SIZE(texts);
    for (size_t tries = 0; tries < ARRAY_SIZE(texts) && !**texts[choice]; tries++)
        choice = (choice + 1) % ARRAY_SIZE(texts);
    mutate_string(texts[choice], seed);
    size_t length = wire__message__get_packed_size(message);
    if (HEADER_SIZE + length > capacity)
        return size;
    memcpy(data + LENGTH_OFFSET, &(uint32_t){htole32(length)}, sizeof(uint32_t));
    return HEADER_SIZE + wire__message__pack(message, data + HEADER_SIZE);
}
