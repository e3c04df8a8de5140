#include "source/records.h"

#include "cache/memory/blocks.h"

void records_cleanup(struct records *records)
{
    block_free(TAKE(records->block));
}
