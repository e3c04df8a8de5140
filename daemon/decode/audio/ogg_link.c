/* Finds the end of an Ogg file's first link (chained stream), which libsndfile does not check. */
#include <ogg/ogg.h>

#include "decode/audio/container.h"
#include "decode/audio/tags.h"
#include "decode/bytes.h"

#define PAGE_HEADER_SIZE 27 /* its last byte counts the segment sizes that follow */
#define CHECKSUM_OFFSET 22

/* Parses a page in place: ogg_sync_pageout() would copy and checksum the whole file per crop. */
static bool view_page(const uint8_t *data, size_t size, ogg_page *page)
{
    if (size < PAGE_HEADER_SIZE || !STARTS_WITH(data, size, "OggS"))
        return false;
    size_t header = PAGE_HEADER_SIZE + (size_t)data[PAGE_HEADER_SIZE - 1], body = 0;
    if (header > size)
        return false;
    for (size_t i = PAGE_HEADER_SIZE; i < header; i++)
        body += data[i];
    *page = (ogg_page){(uint8_t *)data, (long)header, (uint8_t *)data + header, (long)body};
    return body <= size - header;
}

static bool checksum_matches(ogg_page page)
{
    uint8_t copy[PAGE_HEADER_SIZE + UINT8_MAX];
    const uint8_t *header = page.header;
    page.header = memcpy(copy, header, (size_t)page.header_len);
    ogg_page_checksum_set(&page);
    return memcmp(copy + CHECKSUM_OFFSET, header + CHECKSUM_OFFSET, 4) == 0;
}

int ogg_inspect(struct container *container, struct error *error)
{
    struct memory_file *file = &container->file;
    size_t end = 0;
    long open_streams = 0;
    ogg_page page;
    do {
        if (!view_page(file->data + end, file->size - end, &page))
            return fail(error, EBADMSG,
                        "the audio is cut short or damaged: its Ogg pages stop at byte %zu of %zu, "
                        "with no end of stream",
                        end, file->size);
        end += (size_t)(page.header_len + page.body_len);
        open_streams += (ogg_page_bos(&page) != 0) - (ogg_page_eos(&page) != 0);
    } while (open_streams > 0);
    /* The last page gives the length. If it is damaged, libsndfile goes by the one before. */
    if (!checksum_matches(page))
        return fail(error, EBADMSG,
                    "the audio is cut short or damaged: its last Ogg page fails its checksum");

    size_t next = end + skip_tags(file->data + end, file->size - end);
    container->next_link = memmem(file->data + next, file->size - next, "OggS", 4);
    file->size = end;
    return 0;
}
