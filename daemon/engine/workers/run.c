#include "engine/workers/run.h"

#include <sys/resource.h>

#include "base/numbers.h"
#include "cache/memory/blocks.h"
#include "engine/workers/mapped_files.h"
#include "source/parts.h"

/* Beside the copy of a larger row, a job of its own costs little. */
#define LARGEST_ROW (256 * KIB)
#define LARGEST_RUN (2 * MIB)

/* The first run, and any after a failure, is a trial. Ordinary claims come between trials. */
#define TRIAL_ROWS 8
#define CLAIMS_BETWEEN_TRIALS 32
#define GROWTH 8

/* After this many, the file is taken to be cold, and the run tests no more chunks. */
#define MAX_FAILED_PROBES 4

/*
 * Pages may be evicted after they were found resident. So rows are copied in steps of a few pages,
 * and a slow step is followed by a look at the thread's page faults.
 */
#define STEP_PAGES 32
#define PAGE_BYTES (4 * KIB)
#define SLOW_STEP_NS NS_PER_MS

#define CACHE_LINE 64
#define PREFETCHED_BYTES (2 * KIB)

struct run_column {
    const struct field *field;
    struct field_copy copy;
};

struct run_plan {
    struct run_column *columns;
    size_t column_count;
    struct mapped_files *files;
    uint32_t most_rows;
    /* An update that is lost in a race does no harm. */
    _Atomic uint32_t rows; /* of the next run; 0 for a trial */
    _Atomic uint32_t claims_until_trial;
};

/* A row, and the sample that it gets. */
struct entry {
    const struct source *holder;
    uint64_t id;         /* in the holder */
    uint32_t row, place; /* the row counts from the run's first; the place is for sorting */
};

struct run_scratch {
    uint64_t ids[RUN_MAX_ROWS];
    struct entry located[RUN_MAX_ROWS], sorted[RUN_MAX_ROWS];
    uint32_t starts[RUN_MAX_ROWS + 1];
    const struct mapped_file *used[MAX_MAPPED_FILES];
    uint64_t is_used[MAX_MAPPED_FILES / 64];
    uint8_t probed[MAPPED_CHUNK_SIZE];
    long major_faults; /* the thread's, when they were last looked at */
};

/* Records of one column that are on their way into the CPU's cache, and are yet to be copied. */
struct step {
    const struct run_column *column;
    struct records like; /* says what each record holds; its place means nothing */
    unsigned count;
    const uint8_t *records[STEP_PAGES];
    uint32_t rows[STEP_PAGES];
};

/* A run while it is being filled. */
struct filling {
    struct run *run;
    const struct batch *batch;
    struct run_scratch *scratch;
    struct kept_file *kept;
    const struct entry *entries; /* in the order of their rows, until they need sorting */
    uint32_t entry_count;
    unsigned used_count, failed_probes;
    struct mapped_file *latest_file;
    struct step step;
    uint64_t watched_ns, unwatched_pages;
    bool is_abandoned;
    uint64_t reads, bytes_read;
    struct records earlier; /* the previous column's first; only compared */
};

/* The records of one column for some entries. */
struct span {
    struct records records;
    struct mapped_file *file; /* NULL if the records are in a block */
    const uint8_t *bytes;     /* of the file or the block */
};

/* The number of columns that a run copies, or 0 if the pipeline cannot have runs. */
static size_t count_columns(const struct pipeline *pipeline, uint64_t *row_size)
{
    /* An engine on trial must know which sample it crashes on. */
    if (!pipeline->settings.workers_read || pipeline->reads_direct || pipeline->cache_table ||
        pipeline->on_trial)
        return 0;
    size_t count = 0;
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        size_t copies = field_count_copies(&pipeline->fields[i]);
        if (copies == 0)
            return 0;
        count += copies;
        *row_size += pipeline->fields[i].row_size;
    }
    return *row_size <= LARGEST_ROW ? count : 0;
}

int run_plan_new(const struct pipeline *pipeline, struct run_plan **created, struct error *error)
{
    uint64_t row_size = 0;
    size_t count = count_columns(pipeline, &row_size);
    *created = NULL;
    if (count == 0)
        return 0;
    struct run_plan *plan = calloc(1, sizeof(*plan));
    if (!plan || !(plan->columns = calloc(count, sizeof(*plan->columns))) ||
        !(plan->files = mapped_files_new(pipeline))) {
        run_plan_free(plan);
        return fail_no_memory(error);
    }
    for (unsigned i = 0; i < pipeline->field_count; i++) {
        const struct field *field = &pipeline->fields[i];
        struct field_copy copy;
        for (unsigned index = 0; field->type->describe_copy(field, index, &copy); index++)
            plan->columns[plan->column_count++] = (struct run_column){field, copy};
    }
    plan->most_rows = (uint32_t)MIN(RUN_MAX_ROWS, LARGEST_RUN / MAX(row_size, 1));
    *created = plan;
    return 0;
}

void run_plan_free(struct run_plan *plan)
{
    if (!plan)
        return;
    mapped_files_free(plan->files);
    free(plan->columns);
    free(plan);
}

uint32_t run_plan_next_rows(struct run_plan *plan)
{
    uint32_t rows = plan->rows, claims_left = plan->claims_until_trial;
    if (rows > 0)
        return rows;
    plan->claims_until_trial = claims_left > 0 ? claims_left - 1 : CLAIMS_BETWEEN_TRIALS;
    return claims_left > 0 ? 0 : TRIAL_ROWS;
}

static void note_outcome(struct run_plan *plan, const struct run *run)
{
    uint32_t rows = plan->rows;
    /* A run of a few rows may fail on a single odd one, so one failure only shortens runs. */
    if (2 * run->unfilled_count > run->rows)
        rows = rows > GROWTH * TRIAL_ROWS ? GROWTH * TRIAL_ROWS : 0;
    else
        rows = MIN(GROWTH * MAX(rows, TRIAL_ROWS), plan->most_rows);
    if (rows != plan->rows)
        plan->rows = rows;
}

uint64_t run_plan_mapped_bytes(const struct run_plan *plan)
{
    return plan ? mapped_files_bytes(plan->files) : 0;
}

static bool is_unfilled(const struct run *run, uint32_t row)
{
    return run->unfilled[row / 64] >> row % 64 & 1;
}

static void leave_unfilled(struct run *run, uint32_t row)
{
    run->unfilled_count += !is_unfilled(run, row);
    run->unfilled[row / 64] |= UINT64_C(1) << row % 64;
}

uint32_t run_take_unfilled(struct run *run)
{
    uint32_t word = 0;
    while (!run->unfilled[word])
        word++;
    uint32_t row = word * 64 + (uint32_t)__builtin_ctzll(run->unfilled[word]);
    run->unfilled[word] &= run->unfilled[word] - 1;
    run->unfilled_count--;
    return run->first_row + row;
}

static void choose_samples(const struct filling *filling)
{
    const struct batch *batch = filling->batch;
    const struct run *run = filling->run;
    uint64_t *ids = filling->scratch->ids;
    if (batch->request.flags & RING_REQUEST_HAS_IDS)
        memcpy(ids, batch_id_of_row(batch, run->first_row), run->rows * sizeof(*ids));
    else
        source_samples_at(batch->pipeline->source, batch_key_of_row(batch, run->first_row),
                          pipeline_order(batch->pipeline), batch->request.stride, run->rows, ids);
}

static void list_entries(struct filling *filling)
{
    const struct source *source = filling->batch->pipeline->source;
    struct run_scratch *scratch = filling->scratch;
    uint32_t count = 0;
    for (uint32_t row = 0, rows = filling->run->rows; row < rows; row++) {
        uint64_t id = scratch->ids[row];
        if (id < source->samples) {
            const struct source *holder = source_holder_of(source, &id);
            scratch->located[count++] = (struct entry){holder, id, .row = row};
        } else {
            leave_unfilled(filling->run, row);
        }
    }
    filling->entries = scratch->located;
    filling->entry_count = count;
}

/* Roughly where a sample lies among all the stored ones, from 0 to the number of samples. */
static double place_of(const struct source *source, uint64_t id, const struct entry *entry)
{
    if (entry->holder == source)
        return (double)id;
    uint64_t id_in_part = id;
    const struct source *part = source_part_of(source, &id_in_part);
    return (double)(id - id_in_part) +
           (double)entry->id / (double)entry->holder->samples * (double)part->samples;
}

/* A counting sort, roughly into the order of storage, so that neighbours share their records. */
static void sort_entries(struct filling *filling)
{
    const struct source *source = filling->batch->pipeline->source;
    struct run_scratch *scratch = filling->scratch;
    uint32_t count = filling->entry_count;
    double scale = count / (double)source->samples;
    memset(scratch->starts, 0, (count + 1) * sizeof(*scratch->starts));
    for (struct entry *entry = scratch->located; entry < scratch->located + count; entry++) {
        double place = place_of(source, scratch->ids[entry->row], entry);
        entry->place = MIN((uint32_t)(place * scale), count - 1);
        scratch->starts[entry->place + 1]++;
    }
    for (uint32_t place = 0, start = 0; place < count; place++)
        scratch->starts[place] = start += scratch->starts[place];
    for (const struct entry *entry = scratch->located; entry < scratch->located + count; entry++)
        scratch->sorted[scratch->starts[entry->place]++] = *entry;
    filling->entries = scratch->sorted;
}

/* Also remembers the file, which must be confirmed at the end. */
static struct mapped_file *use_file(struct filling *filling, const struct source_file *file)
{
    if (filling->latest_file && filling->latest_file->file->name == file->name)
        return filling->latest_file;
    struct run_scratch *scratch = filling->scratch;
    struct mapped_file *mapped =
        mapped_files_get(filling->batch->run_plan->files, file, filling->kept);
    if (!mapped)
        return NULL;
    uint64_t *word = &scratch->is_used[mapped->number / 64], bit = UINT64_C(1)
                                                                   << mapped->number % 64;
    if (!(*word & bit))
        scratch->used[filling->used_count++] = mapped;
    *word |= bit;
    return filling->latest_file = mapped;
}

/* The offsets come from an untrusted file, and a mapping has no end that a read would report. */
static bool fit_in(const struct records *records, uint64_t size, uint64_t value_size)
{
    uint64_t last;
    return records->size > 0 && records->skipped + value_size <= records->size &&
           !__builtin_mul_overflow(records->count - 1, records->stride, &last) &&
           !__builtin_add_overflow(last, records->offset, &last) && last <= size &&
           records->size <= size - last;
}

static bool open_span(struct filling *filling, struct span *span)
{
    const struct records *records = &span->records;
    const struct field_copy *copy = &filling->step.column->copy;
    if (!field_copy_takes(copy, records) ||
        !fit_in(records, records->block ? records->block->size : records->file->size,
                copy->count * dtype_size(records->dtype)))
        return false;
    if (!records->block && !(span->file = use_file(filling, records->file)))
        return false;
    span->bytes = span->file ? span->file->bytes : records->block->bytes;
    return true;
}

static bool probe(struct filling *filling, struct mapped_file *file, uint64_t chunk)
{
    bool is_there = filling->failed_probes < MAX_FAILED_PROBES &&
                    mapped_files_probe(filling->batch->run_plan->files, file, chunk,
                                       filling->scratch->probed, filling->kept);
    filling->failed_probes += !is_there;
    return is_there;
}

static inline bool is_resident(struct filling *filling, struct mapped_file *file, uint64_t offset,
                               uint64_t size)
{
    uint64_t chunk = offset / MAPPED_CHUNK_SIZE, last = (offset + size - 1) / MAPPED_CHUNK_SIZE;
    do {
        if (!mapped_chunk_is_resident(file, chunk) && !probe(filling, file, chunk))
            return false;
    } while (chunk++ < last);
    return true;
}

static bool convert(const struct step *step, const uint8_t *record, uint8_t *out)
{
    const struct records *like = &step->like;
    const struct run_column *column = step->column;
    struct value whole = {record, like->size, .dtype = like->dtype};
    if (like->is_bounded && !numbers_are_within(&whole, like->largest))
        return false;
    struct error ignored; /* the row's job will meet it again */
    whole.bytes += like->skipped;
    return numbers_convert(&whole, column->copy.count, column->field->dtype, column->copy.rounding,
                           out, &ignored) == 0;
}

/* Spares single numbers a call. */
static inline void copy_bytes(uint8_t *out, const uint8_t *bytes, size_t size)
{
    if (size == sizeof(uint32_t))
        memcpy(out, bytes, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        memcpy(out, bytes, sizeof(uint64_t));
    else
        memcpy(out, bytes, size);
}

static long count_major_faults(void)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_majflt;
}

static bool has_new_major_faults(struct run_scratch *scratch)
{
    long before = scratch->major_faults;
    scratch->major_faults = count_major_faults();
    return scratch->major_faults != before;
}

static void watch_for_eviction(struct filling *filling, uint64_t pages)
{
    if ((filling->unwatched_pages += pages) < STEP_PAGES)
        return;
    uint64_t now = now_ns();
    if (now - filling->watched_ns > SLOW_STEP_NS && has_new_major_faults(filling->scratch)) {
        mapped_files_forget_residency(filling->batch->run_plan->files);
        filling->is_abandoned = true;
    }
    filling->watched_ns = now;
    filling->unwatched_pages = 0;
}

static uint64_t pages_in(const struct records *records)
{
    return div_round_up(records->size, PAGE_BYTES);
}

static void copy_step(struct filling *filling)
{
    struct step *step = &filling->step;
    const struct field *field = step->column->field;
    /* A stored bool may be any byte. */
    bool is_verbatim =
        step->like.dtype == field->dtype && field->dtype != DTYPE_BOOL && !step->like.is_bounded;
    size_t size = step->column->copy.count * dtype_size(field->dtype);
    uint64_t row_size = field->row_size, skipped = step->like.skipped;
    uint8_t *first = field_row(field, filling->batch->slot, filling->run->first_row) +
                     step->column->copy.first * dtype_size(field->dtype);
    for (unsigned i = 0, count = step->count; i < count; i++) {
        uint8_t *out = first + step->rows[i] * row_size;
        if (is_verbatim)
            copy_bytes(out, step->records[i] + skipped, size);
        else if (!convert(step, step->records[i], out))
            leave_unfilled(filling->run, step->rows[i]);
    }
    if (step->like.file)
        watch_for_eviction(filling, step->count * pages_in(&step->like));
    step->count = 0;
}

/* The CPU prefetches the rest of a long record by itself, once the copy is under way. */
static inline void prefetch(const uint8_t *record, uint64_t size)
{
    for (uint64_t at = 0; at < MIN(size, PREFETCHED_BYTES); at += CACHE_LINE)
        __builtin_prefetch(record + at);
    __builtin_prefetch(record + size - 1);
}

static bool are_alike(const struct records *left, const struct records *right)
{
    return left->dtype == right->dtype && left->size == right->size &&
           left->skipped == right->skipped && left->is_bounded == right->is_bounded &&
           left->largest == right->largest && !left->file == !right->file;
}

/* Adds the entries' records to steps. A step's cache misses overlap, even across short spans. */
static void copy_span(struct filling *filling, const struct span *span, const struct entry *entries,
                      uint32_t count)
{
    struct step *step = &filling->step;
    const struct records records = span->records;
    if (!are_alike(&step->like, &records)) {
        copy_step(filling);
        step->like = records;
    }
    uint64_t most = STEP_PAGES / pages_in(&records);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        uint64_t offset = records_offset_of(&records, entry->id);
        if (span->file && !is_resident(filling, span->file, offset, records.size)) {
            leave_unfilled(filling->run, entry->row);
            continue;
        }
        const uint8_t *record = span->bytes + offset;
        prefetch(record, records.size);
        step->records[step->count] = record;
        step->rows[step->count++] = entry->row;
        if (step->count < most)
            continue;
        copy_step(filling);
        if (filling->is_abandoned)
            return;
    }
    if (records.block) /* which is about to be released */
        copy_step(filling);
}

/* Whether the previous column had the same records, as the inputs and targets of tokens do. */
static bool repeats_earlier(struct filling *filling, const struct records *first)
{
    bool repeats = first->file == filling->earlier.file && first->offset == filling->earlier.offset;
    filling->earlier = *first;
    return repeats;
}

/* Finds the records of `first`, and returns how many entries from there on they hold. */
static uint32_t find_span(const struct filling *filling, const struct entry *first,
                          struct span *span)
{
    const struct entry *next = first, *end = filling->entries + filling->entry_count;
    if (!source_find_records(first->holder, first->id, filling->step.column->copy.column,
                             &span->records))
        return 0;
    while (next < end && next->holder == first->holder && records_hold(&span->records, next->id))
        next++;
    return (uint32_t)(next - first);
}

/* Returns false, having done nothing, if the entries should be sorted first. */
static bool copy_column(struct filling *filling, const struct run_column *column)
{
    bool is_counted = true;
    filling->step.column = column;
    for (uint32_t at = 0, count; at < filling->entry_count && !filling->is_abandoned; at += count) {
        const struct entry *first = &filling->entries[at];
        struct span span = {0};
        uint32_t found = find_span(filling, first, &span);
        if (found < filling->entry_count && filling->entries != filling->scratch->sorted) {
            records_cleanup(&span.records);
            return false;
        }
        count = MAX(found, 1);
        if (at == 0)
            is_counted = !repeats_earlier(filling, &span.records);
        if (found > 0 && open_span(filling, &span)) {
            copy_span(filling, &span, first, count);
        } else {
            for (uint32_t i = 0; i < count; i++)
                leave_unfilled(filling->run, first[i].row);
        }
        if (span.file && is_counted) {
            filling->reads += count;
            filling->bytes_read += count * span.records.size;
        }
        records_cleanup(&span.records);
    }
    copy_step(filling);
    return true;
}

static bool confirm_files(const struct filling *filling)
{
    struct run_scratch *scratch = filling->scratch;
    bool are_unchanged = true;
    for (unsigned i = 0; i < filling->used_count; i++) {
        const struct mapped_file *file = scratch->used[i];
        scratch->is_used[file->number / 64] = 0;
        are_unchanged = are_unchanged &&
                        mapped_files_confirm(filling->batch->run_plan->files, file, filling->kept);
    }
    return are_unchanged;
}

/* The job of an unfilled row overwrites its id and its flag. */
static void mark_rows(const struct filling *filling)
{
    const struct batch *batch = filling->batch;
    const struct run *run = filling->run;
    memcpy(batch_id_of_row(batch, run->first_row), filling->scratch->ids,
           run->rows * sizeof(uint64_t));
    uint32_t real_rows = batch->request.real_rows;
    uint32_t real = MIN(real_rows - MIN(real_rows, run->first_row), run->rows);
    uint8_t *valid = batch->slot + batch->pipeline->layout.valid_offset + run->first_row;
    memset(valid, true, real);
    memset(valid + real, false, run->rows - real);
}

/* False if no row may be used. */
static bool fill(struct filling *filling)
{
    const struct batch *batch = filling->batch;
    const struct run_plan *plan = batch->run_plan;
    choose_samples(filling);
    list_entries(filling);
    filling->watched_ns = now_ns();
    for (size_t i = 0; i < plan->column_count; i++) {
        const struct run_column *column = &plan->columns[i];
        if (batch->gds_fields >> (column->field - batch->pipeline->fields) & 1)
            continue;
        while (!copy_column(filling, column))
            sort_entries(filling);
    }
    mark_rows(filling);
    return confirm_files(filling) && !filling->is_abandoned;
}

static struct run_scratch *scratch_new(void)
{
    struct run_scratch *scratch = calloc(1, sizeof(*scratch));
    if (scratch)
        scratch->major_faults = count_major_faults();
    return scratch;
}

void run_fill(struct run *run, const struct batch *batch, struct run_scratch **scratch,
              struct kept_file *kept, struct work *work)
{
    run->unfilled_count = 0;
    memset(run->unfilled, 0, sizeof(run->unfilled));
    *scratch = *scratch ?: scratch_new();
    struct filling filling = {run, batch, *scratch, .kept = kept};
    if (!*scratch || !fill(&filling)) {
        for (uint32_t row = 0; row < run->rows; row++)
            leave_unfilled(run, row);
    }
    note_outcome(batch->run_plan, run);
    if (run->unfilled_count >= run->rows)
        return;
    /* The jobs of the unfilled rows will count their own shares. */
    work->samples = run->rows - run->unfilled_count;
    work->reads = filling.reads * work->samples / run->rows;
    work->bytes_read = filling.bytes_read * work->samples / run->rows;
}
