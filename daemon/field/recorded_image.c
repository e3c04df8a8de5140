#include "field/recorded_image.h"

#include <string.h>
#include <xxhash.h>

#include "cache/disk/seek_store.h"
#include "common/util.h"
#include "field/seek_hint.h"

/* The seek store serves as a hash table. It is sparse, since a sample may have several images. */
#define SLOTS_PER_SAMPLE 8
#define MIN_SLOTS (UINT64_C(1) << 16)
#define MAX_SLOTS (UINT64_C(1) << 28)
#define SLOTS_FOR_UNKNOWN_SIZE (UINT64_C(1) << 22)
#define MAX_PROBES 8

struct recorded_image {
    struct field_worker worker;
    struct seek_store *seek_store; /* NULL if tables are not kept */
    uint64_t slots;

    struct image_size size;
    struct raw_image raw;  /* its pixels are NULL for a JPEG */
    struct held_part held; /* its pixels are NULL until the whole JPEG is decoded */
    uint8_t *file;
    size_t file_size;
    const struct seek_table *table;
    void *table_memory;
};

int recorded_image_new(struct table_place place, struct budget *large_images,
                       struct recorded_image **created, struct error *error)
{
    AUTO(recorded_image) struct recorded_image *image = calloc(1, sizeof(*image));
    if (!image || field_worker_init(&image->worker, large_images) < 0)
        return fail_no_memory(error);
    image->slots =
        place.samples
            ? MAX(MIN(place.samples, MAX_SLOTS / SLOTS_PER_SAMPLE) * SLOTS_PER_SAMPLE, MIN_SLOTS)
            : SLOTS_FOR_UNKNOWN_SIZE;
    const uint64_t words[] = {place.key, image->slots};
    uint64_t key = hash_numbers(words, ARRAY_SIZE(words), SEEK_TABLE_VERSION);
    if (place.disk_cache && seek_store_suits(disk_cache_dir(place.disk_cache)) &&
        seek_store_open(place.disk_cache, CACHE_SEEK_TABLES, key, image->slots, &image->seek_store,
                        error) < 0)
        return error->code;
    *created = TAKE(image);
    return 0;
}

void recorded_image_drop(struct recorded_image *image)
{
    held_part_drop(&image->worker);
    free(TAKE(image->file));
    free(TAKE(image->table_memory));
    image->table = NULL;
    image->raw.pixels = image->held.pixels = NULL;
    image->size = (struct image_size){0};
}

void recorded_image_free(struct recorded_image *image)
{
    if (!image)
        return;
    recorded_image_drop(image);
    field_worker_cleanup(&image->worker);
    seek_store_free(image->seek_store);
    free(image);
}

struct image_size recorded_image_size(const struct recorded_image *image)
{
    return image->size;
}

uint32_t recorded_image_channels(const struct recorded_image *image)
{
    return image->table && seek_table_is_grey(image->table) ? 1 : IMAGE_CHANNELS;
}

/* Sets the image's table if the store has it. Otherwise returns the slot for a new one. */
static uint64_t find_table(struct recorded_image *image, uint64_t hash)
{
    for (uint64_t probe = 0; image->seek_store && probe < MAX_PROBES; probe++) {
        uint64_t slot = (hash + probe) % image->slots;
        AUTO_FREE struct seek_record *record = NULL;
        if (seek_store_get(image->seek_store, slot, true, &record) <= 0)
            return slot;
        if (record->origin != hash)
            continue;
        const struct seek_table *table = seek_table_from(record->table, record->table_size);
        if (table && seek_table_file_size(table) == image->file_size) {
            image->table = table;
            image->table_memory = TAKE(record);
        }
        return slot;
    }
    return (hash + (hash >> 32) % MAX_PROBES) % image->slots;
}

static int open_jpeg(struct recorded_image *image, struct picture *picture, struct error *error)
{
    struct encoded_image file = {
        .data = image->file, .size = image->file_size, .table = image->table};
    return decoder_open(image->worker.decoder, &file, &picture->header, error);
}

static void discard_rows(struct row_sink *sink, const uint8_t *rows, size_t stride, uint32_t count)
{
}

/* The decoder checks the whole scan and builds its table before it gives the first pixel. */
static int build_table(struct recorded_image *image, struct error *error)
{
    struct picture picture = {0};
    if (open_jpeg(image, &picture, error) < 0)
        return error->code;
    size_t claim = picture_claim_memory(&image->worker, picture.header.scratch_bytes);
    int result = picture_read(&picture, &image->worker, (struct image_rect){0, 0, 1, 1},
                              &(struct row_sink){discard_rows}, error);
    budget_release(image->worker.large_images, claim);
    if (result < 0)
        return result;
    const struct seek_table *table = decoder_new_table(image->worker.decoder);
    if (!table)
        return fail(error, EBADMSG, "it is not a sound baseline JPEG");
    if (!(image->table_memory = malloc(seek_table_size(table))))
        return fail_no_memory(error);
    image->table = memcpy(image->table_memory, table, seek_table_size(table));
    return 0;
}

int recorded_image_take_jpeg(struct recorded_image *image, const uint8_t *bytes, size_t size,
                             struct error *error)
{
    recorded_image_drop(image);
    /* The client could change its own copy between the check and the decode. */
    if (!(image->file = malloc(size + 1)))
        return fail_no_memory(error);
    memcpy(image->file, bytes, size);
    image->file_size = size;
    /* No other codec may see the bytes: only JPEGs get tables. */
    if (size < 2 || image->file[0] != 0xff || image->file[1] != 0xd8)
        return fail(error, EBADMSG, "it is not a JPEG");

    uint64_t hash = XXH3_64bits(image->file, size), slot = find_table(image, hash);
    if (!image->table) {
        if (build_table(image, error) < 0)
            return error->code;
        if (image->seek_store)
            seek_table_keep(image->seek_store, slot, hash, image->table);
    }
    image->size = seek_table_image_size(image->table, false);
    return 0;
}

void recorded_image_take_pixels(struct recorded_image *image, const uint8_t *pixels,
                                struct image_size size)
{
    recorded_image_drop(image);
    image->raw = (struct raw_image){pixels, size, IMAGE_CHANNELS};
    image->size = size;
}

static int hold_whole(struct recorded_image *image, struct error *error)
{
    struct held_part whole = {.rect = {0, 0, image->size.width, image->size.height}};
    if (held_part_bytes(whole.rect) > RECORDED_IMAGE_MAX_HELD)
        return 0;
    struct picture picture = {0};
    int result = open_jpeg(image, &picture, error) ?: held_part_place(&whole, &image->worker, error)
                                                  ?: picture_decode(&picture, &image->worker, &whole, error);
    if (result == 0)
        image->held = whole;
    return result;
}

static int render_planned(struct recorded_image *image, const struct transform_plan *plan,
                          uint8_t *output, struct error *error)
{
    struct field_worker *worker = &image->worker;
    if (image->held.pixels) {
        size_t claim = picture_claim_memory(worker, plan->scratch_bytes);
        int result = held_part_render(&image->held, worker, plan->crop, output, error);
        budget_release(worker->large_images, claim);
        return result;
    }
    struct picture picture = {.raw = image->raw, .header.pixel = RGB_PIXEL};
    if (!image->raw.pixels && open_jpeg(image, &picture, error) < 0)
        return error->code;
    return picture_render(&picture, worker, plan, output, error);
}

int recorded_image_render(struct recorded_image *image, const struct transform *chain,
                          struct render_target target, uint64_t *transform_ns, struct error *error)
{
    struct transform_plan plan;
    if (transformer_plan(image->worker.transformer, chain, (struct draw_key){0}, image->size, &plan,
                         error) != 0)
        return error->code;
    if (!same_size(plan.output, target.size))
        return fail(error, EINVAL, "the steps give %ux%u pixels, not %ux%u", plan.output.width,
                    plan.output.height, target.size.width, target.size.height);
    if (target.has_more_views && image->table && !image->held.pixels &&
        hold_whole(image, error) < 0)
        return error->code;
    image->worker.transform_ns = 0;
    int result = render_planned(image, &plan, target.pixels, error);
    *transform_ns += image->worker.transform_ns;
    return result;
}
