/* The scheduler, worker groups and streams together, with threads in the place of clients. */
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "common/util.h"
#include "engine/layout.h"
#include "engine/pipeline_open.h"
#include "engine/workers/pool.h"
#include "tests/unit/daemon/scratch.h"

#define SAMPLES 61
#define ROWS 19
#define SLOTS 4
#define PIXEL_BYTES 12
#define LOST_WAKE_UP_MS 60000

static struct scheduler scheduler;
static struct pool pool;
static struct error error;

struct client {
    struct turn turn;
    struct slot_layout layout;
    uint64_t pixels_offset;
    struct ring *ring;
    int doorbell;
};

/* Each sample's pixels all equal its id. */
static void write_dataset(const char *folder, unsigned samples, off_t file_size)
{
    for (unsigned id = 0; id < samples; id++) {
        char name[64], bytes[64] = "P6 2 2 255\n";
        size_t header = strlen(bytes);
        memset(bytes + header, (int)id, PIXEL_BYTES);
        snprintf(name, sizeof(name), "%s/%03u.ppm", folder, id);
        scratch_write(name, bytes, header + PIXEL_BYTES);
        if (file_size)
            ck_assert_int_eq(truncate(scratch_path(name), file_size), 0);
    }
}

static struct pipeline *open_pipeline(const char *folder)
{
    ProtobufCBinaryData path = string_to_wire(folder);
    Wire__Open request = WIRE__OPEN__INIT;
    request.n_paths = 1;
    request.paths = &path;
    request.batch_size = ROWS;
    request.prefetch = SLOTS - 2;
    request.transform = "[{\"op\": \"CenterCrop\", \"size\": 2}]";
    struct pipeline *pipeline;
    struct error problem;
    struct pipeline_settings settings = {.workers_read = true};
    int result = pipeline_open(&request, open(scratch_directory(), O_PATH), NULL, &settings,
                               &(struct source_progress){0}, &pipeline, &problem);
    ck_assert_msg(result == 0, "%s", problem.text);
    return pipeline;
}

static struct client *client_open(const char *folder)
{
    struct pipeline *pipeline = open_pipeline(folder);
    struct client *client = malloc(sizeof(*client));
    *client = (struct client){.layout = pipeline->layout, pipeline->fields[0].offset};
    size_t size = layout_ring_size(&client->layout);
    AUTO_CLOSE int fd = memfd_create("ring", 0);
    ck_assert_int_eq(ftruncate(fd, (off_t)size), 0);
    client->ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    struct error problem;
    ck_assert_int_eq(stream_new(pipeline, fd, &client->turn.stream, &client->doorbell, &problem),
                     0);
    scheduler_add(&scheduler, &client->turn);
    return client;
}

static void client_close(struct client *client)
{
    scheduler_remove(&scheduler, &client->turn);
    stream_close(client->turn.stream);
    munmap(client->ring, layout_ring_size(&client->layout));
    close(client->doorbell);
    free(client);
}

static void request(struct client *client, unsigned slot, uint64_t position, uint32_t rows)
{
    struct ring_request wanted = {.position = position, .stride = 1, rows, rows};
    ring_submit(client->ring, slot, wanted);
    if (ring_must_wake_engine(client->ring, true))
        scheduler_notify(&scheduler, &client->turn);
}

static void await(struct client *client, unsigned slot)
{
    for (;;) {
        doorbell_drain(client->doorbell);
        ring_client_will_sleep(client->ring);
        if (ring_is_ready(client->ring, slot))
            return;
        if (poll(&(struct pollfd){.fd = client->doorbell, .events = POLLIN}, 1, LOST_WAKE_UP_MS) !=
            1)
            ck_abort_msg("slot %u was never filled", slot);
    }
}

static void expect(struct client *client, unsigned slot, uint64_t position, uint32_t rows)
{
    await(client, slot);
    const uint8_t *memory =
        (uint8_t *)client->ring + client->layout.first_slot + slot * client->layout.slot_size;
    const int64_t *ids = (const int64_t *)(memory + client->layout.ids_offset);
    bool right = ring_report_size(client->ring, slot) == 0;
    for (uint32_t i = 0; i < rows * PIXEL_BYTES; i++) {
        int64_t id = (int64_t)(position + i / PIXEL_BYTES);
        right &= ids[i / PIXEL_BYTES] == id && memory[client->pixels_offset + i] == id;
    }
    ck_assert(right);
}

static void request_all(struct client *client, uint64_t position)
{
    for (unsigned slot = 0; slot < SLOTS; slot++)
        request(client, slot, position + slot, ROWS);
}

static void *seek_and_close(void *argument)
{
    for (unsigned life = 0; life < 4; life++) {
        struct client *client = client_open("/small");
        for (unsigned round = 0; round < 6; round++) {
            request_all(client, 30);
            await(client, round % SLOTS);
            ring_new_generation(client->ring);
            for (unsigned slot = 0; slot < SLOTS; slot++) {
                await(client, slot);
                request(client, slot, round + slot, ROWS);
            }
            for (unsigned slot = 0; slot < SLOTS; slot++)
                expect(client, slot, round + slot, ROWS);
        }
        request_all(client, 0);
        await(client, 0);
        client_close(client);
    }
    return NULL;
}

START_TEST(streams_seek_and_close_while_the_pool_grows)
{
    const struct reader_backend *backend;
    ck_assert_int_eq(reader_choose_backend(_i % 2 ? "threads" : NULL, &backend, &error), 0);
    write_dataset("small", SAMPLES, 0);
    scheduler_init(&scheduler);
    pool_init(&pool, &scheduler, 0, backend);
    ck_assert_int_eq(pool_grow(&pool, 1, &error), 0);
    pthread_t clients[5];
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        ck_assert_int_eq(pthread_create(&clients[i], NULL, seek_and_close, NULL), 0);
    ck_assert_int_eq(pool_grow(&pool, _i < 2 ? 128 : 2, &error), 0);
    for (size_t i = 0; i < ARRAY_SIZE(clients); i++)
        pthread_join(clients[i], NULL);
    pool_cleanup(&pool);
}

START_TEST(streams_take_turns)
{
    write_dataset("small", SAMPLES, 0);
    scheduler_init(&scheduler);
    pool_init(&pool, &scheduler, 0, &threads_backend);
    struct client *clients[] = {client_open("/small"), client_open("/small")};
    request_all(clients[0], 0);
    request_all(clients[1], 0);
    struct claimant claimant = {0};
    for (unsigned i = 0; i < 6; i++) {
        struct claim claim;
        ck_assert(scheduler_claim(&scheduler, &claimant, 4, &claim));
        ck_assert_ptr_eq(claim.batch->stream, clients[i % 2]->turn.stream);
        ck_assert(claim.first_row == i / 2 * 4 && claim.rows == 4);
        batch_settle(claim.batch, claim.rows, &(struct work){0});
    }
    client_close(clients[0]);
    client_close(clients[1]);
}

/* Does the work of one claim, at this cost for each row. Gives whose it was. */
static struct stream *serve(struct claimant *claimant, const struct stream *costly, uint64_t row_ns,
                            uint32_t *rows)
{
    struct claim claim;
    ck_assert(scheduler_claim(&scheduler, claimant, 8, &claim));
    struct stream *stream = claim.batch->stream;
    uint64_t cost_ns = stream == costly ? row_ns : NS_PER_MS / 4;
    *rows = claim.rows;
    batch_settle(claim.batch, claim.rows,
                 &(struct work){.samples = claim.rows, .decode_ns = claim.rows * cost_ns});
    return stream;
}

static void take_whatever_is_ready(struct client *client)
{
    for (unsigned slot = 0; slot < SLOTS; slot++) {
        if (ring_is_ready(client->ring, slot))
            request(client, slot, 0, ROWS);
    }
}

START_TEST(greedy_streams_share_time_and_not_rows)
{
    write_dataset("small", SAMPLES, 0);
    scheduler_init(&scheduler);
    struct client *clients[] = {client_open("/small"), client_open("/small")};
    struct stream *costly = clients[1]->turn.stream;
    request_all(clients[0], 0);
    request_all(clients[1], 0);
    double totals[2] = {0};
    for (unsigned i = 0; i < 2000; i++) {
        uint32_t rows;
        bool was_costly = serve(&(struct claimant){0}, costly, 10 * NS_PER_MS / 4, &rows) == costly;
        totals[was_costly] += rows;
        take_whatever_is_ready(clients[was_costly]);
    }
    ck_assert_double_eq_tol(totals[0] / totals[1], 10, 1);
    client_close(clients[0]);
    client_close(clients[1]);
}

START_TEST(the_stream_with_least_in_hand_goes_first)
{
    write_dataset("small", SAMPLES, 0);
    scheduler_init(&scheduler);
    struct client *rich = client_open("/small");
    request_all(rich, 0);
    uint32_t rows;
    while (!ring_is_ready(rich->ring, 1))
        serve(&(struct claimant){0}, NULL, 0, &rows);
    struct client *poor = client_open("/small");
    request_all(poor, 0);
    while (!ring_is_ready(poor->ring, 1))
        ck_assert_ptr_eq(serve(&(struct claimant){0}, NULL, 0, &rows), poor->turn.stream);
    client_close(rich);
    client_close(poor);
}

/* The threads back end, but with two readers at most, and holding up huge reads on demand. */
static struct reader_backend awkward_backend;
static struct read_request *withheld;
static atomic_bool withholding, has_withheld;

static int create_two(struct reader **reader, struct error *problem)
{
    static unsigned created;
    if (created++ >= 2) {
        error_format(problem, -EMFILE, "no more readers");
        return -EMFILE;
    }
    int result = threads_backend.create(reader, problem);
    (*reader)->backend = &awkward_backend;
    return result;
}

static void submit_unless_huge(struct reader *reader, struct read_request *read)
{
    if (withholding && read->length > MIB) {
        withheld = read;
        has_withheld = true;
    } else {
        threads_backend.submit(reader, read);
    }
}

static void wait_and_let_go(struct reader *reader, uint64_t timeout_ns, struct read_list *finished)
{
    if (withheld && !withholding)
        threads_backend.submit(reader, TAKE(withheld));
    threads_backend.wait(reader, timeout_ns, finished);
}

static void init_awkward_pool(void)
{
    awkward_backend = threads_backend;
    awkward_backend.create = create_two;
    awkward_backend.submit = submit_unless_huge;
    awkward_backend.wait = wait_and_let_go;
    write_dataset("small", SAMPLES, 0);
    scheduler_init(&scheduler);
    pool_init(&pool, &scheduler, 0, &awkward_backend);
}

START_TEST(huge_files_hold_up_no_other_stream)
{
    init_awkward_pool();
    write_dataset("huge", 2, 65 * MIB);
    withholding = true;
    ck_assert_int_eq(pool_grow(&pool, 1, &error), 0);
    struct client *huge = client_open("/huge"), *small = client_open("/small");
    request(huge, 0, 0, 2);
    while (!has_withheld)
        usleep(1000);
    request(small, 0, 0, ROWS);
    expect(small, 0, 0, ROWS);
    ck_assert(!ring_is_ready(huge->ring, 0));

    withholding = false;
    request(small, 0, 0, 1);
    expect(huge, 0, 0, 2);
    client_close(huge);
    client_close(small);
    pool_cleanup(&pool);
}

START_TEST(a_pool_that_cannot_grow_works_with_what_it_has)
{
    init_awkward_pool();
    ck_assert_int_eq(pool_grow(&pool, 128, &error), -EMFILE);
    ck_assert_uint_eq(pool.workers, 2 * GROUP_MAX_WORKERS);
    struct client *client = client_open("/small");
    request(client, 0, 3, ROWS);
    expect(client, 0, 3, ROWS);
    client_close(client);
    pool_cleanup(&pool);
}

void add_tests(TCase *tests)
{
    scratch_add_fixture(tests);
    tcase_add_loop_test(tests, streams_seek_and_close_while_the_pool_grows, 0, 4);
    tcase_add_test(tests, streams_take_turns);
    tcase_add_test(tests, greedy_streams_share_time_and_not_rows);
    tcase_add_test(tests, the_stream_with_least_in_hand_goes_first);
    tcase_add_test(tests, huge_files_hold_up_no_other_stream);
    tcase_add_test(tests, a_pool_that_cannot_grow_works_with_what_it_has);
}
