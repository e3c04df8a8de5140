/* Gives the packets of consecutive Ogg pages that are in memory. */
#pragma once

#include <ogg/ogg.h>
#include <stdbool.h>
#include <stdint.h>

/* Starts zeroed but for the bytes. If they start inside a packet, that packet is skipped. */
struct ogg_reader {
    const uint8_t *next, *end;
    ogg_stream_state stream;
    ogg_page page; /* the latest */
};

void ogg_reader_cleanup(struct ogg_reader *reader);

/* False at the end, and for a page that is damaged or belongs to another stream. */
bool ogg_take_page(struct ogg_reader *reader);

/* Takes pages as needed. The packet is valid until the next page is taken. */
bool ogg_take_packet(struct ogg_reader *reader, ogg_packet *packet);
