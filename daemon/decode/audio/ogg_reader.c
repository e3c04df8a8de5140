#include "decode/audio/ogg_reader.h"

#include "decode/audio/container.h"

void ogg_reader_cleanup(struct ogg_reader *reader)
{
    ogg_stream_clear(&reader->stream);
}

bool ogg_take_page(struct ogg_reader *reader)
{
    ogg_page *page = &reader->page;
    bool is_first = !page->header;
    if (!ogg_view_page(reader->next, (size_t)(reader->end - reader->next), page) ||
        !ogg_checksum_matches(*page))
        return false;
    /* After a reset, libogg accepts any page number, and drops the rest of an earlier packet. */
    if (is_first && (ogg_stream_init(&reader->stream, ogg_page_serialno(page)) != 0 ||
                     ogg_stream_reset(&reader->stream) != 0))
        return false;
    reader->next = page->body + page->body_len;
    return ogg_stream_pagein(&reader->stream, page) == 0;
}

bool ogg_take_packet(struct ogg_reader *reader, ogg_packet *packet)
{
    int result;
    while ((result = ogg_stream_packetout(&reader->stream, packet)) == 0 && ogg_take_page(reader))
        continue;
    return result > 0;
}
