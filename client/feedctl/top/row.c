#include "client/feedctl/top/row.h"

#include <string.h>

#include "client/feedctl/share.h"
#include "client/feedctl/top/units.h"
#include "proto/tally.h"

double row_stall_ratio(const struct row *row)
{
    return trainer_is_active(row->window->trainer) ? trainer_stall_ratio(row->window->trainer) : 0;
}

bool row_is_critical(const struct row *row)
{
    return row_stall_ratio(row) > CRITICAL_STALL_RATIO;
}

double row_samples_per_second(const struct row *row)
{
    const Wire__Trainer *trainer = row->window->trainer;
    if (!trainer)
        return 0;
    /* The trainer's own time counts whole steps, so is steadier, but omits pauses between loops. */
    double own_seconds = trainer_seconds(trainer);
    double unseen_seconds = row->window->seconds - own_seconds;
    bool has_paused = unseen_seconds > share_of(own_seconds, (double)trainer->steps);
    return share_of((double)trainer->samples, has_paused ? row->window->seconds : own_seconds);
}

const char *stage_name(enum stage stage)
{
    static const char *const names[STAGES] = {"read", "decode", "transform", "collate", "copy"};
    return names[stage];
}

double stage_seconds(const Wire__StreamStatus *stream, enum stage stage)
{
    const double seconds[STAGES] = {stream->read_seconds, stream->decode_seconds,
                                    stream->transform_seconds, stream->collate_seconds,
                                    stream->copy_seconds};
    return seconds[stage];
}

double stage_share(const Wire__StreamStatus *stream, enum stage stage)
{
    double total = 0;
    for (enum stage each = 0; each < STAGES; each++)
        total += stage_seconds(stream, each);
    return share_of(stage_seconds(stream, stage), total);
}

enum stage longest_stage(const Wire__StreamStatus *stream)
{
    enum stage longest = 0;
    for (enum stage each = 0; each < STAGES; each++)
        longest = stage_seconds(stream, each) > stage_seconds(stream, longest) ? each : longest;
    return longest;
}

const char *stream_title(const Wire__StreamStatus *stream)
{
    const char *slash = strrchr(stream->source, '/');
    return *stream->name ? stream->name : slash && slash[1] ? slash + 1 : stream->source;
}
