#include "store/buffers.h"

#include <sys/mman.h>

#include "store/reader.h"

#define SLAB_SIZE (2 * MIB)
#define SMALLEST (SLAB_SIZE >> (BUFFER_SIZES - 1))
#define MAX_SLABS 32

struct buffer {
    struct shared_bytes shared;
    struct buffers *owner;
    struct buffer *next;
    unsigned size_class;
};

struct slab {
    struct slab *next;
    uint8_t *mapping;
    struct buffer buffers[];
};

static void put_spare(struct buffer *buffer)
{
    struct buffer **spare = &buffer->owner->spare[buffer->size_class];
    buffer->next = *spare;
    *spare = buffer;
}

static void give_back(struct shared_bytes *shared)
{
    struct buffer *buffer = CONTAINER_OF(shared, struct buffer, shared);
    struct buffers *buffers = buffer->owner;
    pthread_mutex_lock(&buffers->lock);
    put_spare(buffer);
    buffers->lent--;
    pthread_mutex_unlock(&buffers->lock);
}

/* The lock must be held. */
static void add_slab(struct buffers *buffers, unsigned size_class)
{
    size_t size = SMALLEST << size_class, count = SLAB_SIZE / size;
    AUTO_FREE struct slab *slab = malloc(sizeof(*slab) + count * sizeof(struct buffer));
    if (!slab)
        return;
    /* Twice as much, for a huge page's alignment. The rest is never touched. */
    slab->mapping =
        mmap(NULL, 2 * SLAB_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (slab->mapping == MAP_FAILED)
        return;
    uint8_t *start = slab->mapping + -(uintptr_t)slab->mapping % SLAB_SIZE;
    madvise(start, SLAB_SIZE, MADV_HUGEPAGE);
    for (size_t i = 0; i < count; i++) {
        slab->buffers[i] = (struct buffer){
            {.bytes = start + i * size, give_back}, buffers, .size_class = size_class};
        put_spare(&slab->buffers[i]);
    }
    slab->next = buffers->slabs;
    buffers->slabs = TAKE(slab);
    buffers->slab_count++;
}

static struct buffer *take_spare(struct buffers *buffers, size_t size)
{
    unsigned size_class = 0;
    while (SMALLEST << size_class < size)
        size_class++;
    pthread_mutex_lock(&buffers->lock);
    if (!buffers->spare[size_class] && buffers->slab_count < MAX_SLABS)
        add_slab(buffers, size_class);
    struct buffer *buffer = buffers->spare[size_class];
    if (buffer) {
        buffers->spare[size_class] = buffer->next;
        buffers->lent++;
        atomic_store_explicit(&buffer->shared.users, 1, memory_order_relaxed);
    }
    pthread_mutex_unlock(&buffers->lock);
    return buffer;
}

struct shared_bytes *buffers_take(struct buffers *buffers, size_t size)
{
    struct buffer *buffer =
        size > SMALLEST / 2 && size <= SLAB_SIZE ? take_spare(buffers, size) : NULL;
    return buffer ? &buffer->shared : shared_bytes_new(size, DIRECT_ALIGNMENT);
}

void buffers_trim(struct buffers *buffers)
{
    pthread_mutex_lock(&buffers->lock);
    bool is_idle = buffers->lent == 0;
    pthread_mutex_unlock(&buffers->lock);
    if (!is_idle)
        return;
    for (struct slab *slab = buffers->slabs, *next; slab; slab = next) {
        next = slab->next;
        munmap(slab->mapping, 2 * SLAB_SIZE);
        free(slab);
    }
    *buffers = (struct buffers)BUFFERS_INIT;
}
