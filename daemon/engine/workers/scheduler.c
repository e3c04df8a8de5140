#include "engine/workers/scheduler.h"

#include "common/util.h"

/* With this many batches in hand, an even share still makes the next one in time. */
#define SAFE_BATCHES 2

/* Worker time in one claim. Longer claims would keep a needier stream waiting. */
#define CLAIM_NS (8 * NS_PER_MS)

/* What a job costs besides decoding and transforming. */
#define JOB_OVERHEAD_NS 4000

void scheduler_init(struct scheduler *scheduler)
{
    *scheduler = (struct scheduler){
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .turns = TAILQ_HEAD_INITIALIZER(scheduler->turns),
    };
}

void scheduler_add(struct scheduler *scheduler, struct turn *turn)
{
    pthread_mutex_lock(&scheduler->lock);
    TAILQ_INSERT_TAIL(&scheduler->turns, turn, link);
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_remove(struct scheduler *scheduler, struct turn *turn)
{
    pthread_mutex_lock(&scheduler->lock);
    TAILQ_REMOVE(&scheduler->turns, turn, link);
    pthread_mutex_unlock(&scheduler->lock);
}

static void remove_sleeper(struct scheduler *scheduler, struct claimant *claimant)
{
    if (claimant->asleep)
        SLIST_REMOVE(&scheduler->sleepers, claimant, claimant, link);
    claimant->asleep = false;
}

static bool wants_help(const struct turn *turn)
{
    return turn->may_borrow && stream_is_behind(turn->stream);
}

static void wake(struct scheduler *scheduler, struct claimant *sleeper)
{
    remove_sleeper(scheduler, sleeper);
    sleeper->wake(sleeper);
}

static bool wake_in_pool(struct scheduler *scheduler, unsigned pool)
{
    struct claimant *sleeper = SLIST_FIRST(&scheduler->sleepers);
    while (sleeper && sleeper->pool != pool)
        sleeper = SLIST_NEXT(sleeper, link);
    if (sleeper)
        wake(scheduler, sleeper);
    return sleeper != NULL;
}

static void wake_one(struct scheduler *scheduler, const struct turn *turn)
{
    if (!wake_in_pool(scheduler, turn->pool) && !SLIST_EMPTY(&scheduler->sleepers) &&
        wants_help(turn))
        wake(scheduler, SLIST_FIRST(&scheduler->sleepers));
}

void scheduler_direct(struct scheduler *scheduler, struct turn *turn, unsigned pool,
                      bool may_borrow)
{
    pthread_mutex_lock(&scheduler->lock);
    if (turn->pool != pool)
        wake_in_pool(scheduler, pool);
    turn->pool = pool;
    turn->may_borrow = may_borrow;
    pthread_mutex_unlock(&scheduler->lock);
}

/* Lower is served sooner. */
struct rank {
    enum {
        NEARLY_DRY,
        SAFE,
        BORROWING_NEARLY_DRY,
        BORROWING_SAFE,
        WANTS_NOTHING
    } tier;
    uint64_t within;
};

/* A pool's own streams come first. */
static struct rank rank_of(const struct turn *turn, const struct claimant *claimant)
{
    bool is_own = turn->pool == claimant->pool;
    struct need need;
    if ((!is_own && !wants_help(turn)) ||
        (claimant->refuses && claimant->refuses(claimant, turn->stream)) ||
        !stream_need(turn->stream, &need))
        return (struct rank){.tier = WANTS_NOTHING};
    if (need.batches_in_hand < SAFE_BATCHES)
        return (struct rank){is_own ? NEARLY_DRY : BORROWING_NEARLY_DRY, turn->lead_ns};
    return (struct rank){is_own ? SAFE : BORROWING_SAFE, need.batches_in_hand * need.step_ns};
}

/* Lowers every lead in the pool, so that an idle stream builds up no credit. */
static void shorten_leads(struct scheduler *scheduler, unsigned pool, uint64_t by_ns)
{
    struct turn *turn;
    TAILQ_FOREACH (turn, &scheduler->turns, link) {
        if (turn->pool == pool)
            turn->lead_ns -= MIN(turn->lead_ns, by_ns);
    }
}

static struct turn *find_rows(struct scheduler *scheduler, const struct claimant *claimant,
                              uint32_t max_rows, struct claim *claim)
{
    struct turn *turn, *best = NULL;
    struct rank best_rank = {.tier = WANTS_NOTHING};
    TAILQ_FOREACH (turn, &scheduler->turns, link) {
        struct rank rank = rank_of(turn, claimant);
        if (rank.tier != best_rank.tier ? rank.tier < best_rank.tier
                                        : rank.within < best_rank.within) {
            best = turn;
            best_rank = rank;
        }
    }
    if (!best)
        return NULL;
    uint64_t row_ns = stream_row_ns(best->stream);
    uint64_t rows_in_time = MAX(CLAIM_NS / (row_ns + JOB_OVERHEAD_NS), 1);
    *claim = stream_claim(best->stream, (uint32_t)MIN(max_rows, rows_in_time));
    if (best_rank.tier == NEARLY_DRY || best_rank.tier == BORROWING_NEARLY_DRY) {
        shorten_leads(scheduler, best->pool, best->lead_ns);
        uint32_t jobs = claim->is_run ? 1 : claim->rows;
        best->lead_ns = claim->rows * row_ns + (uint64_t)jobs * JOB_OVERHEAD_NS;
    }
    if (best->pool != claimant->pool)
        best->borrowed_rows += claim->rows;
    return best;
}

bool scheduler_claim(struct scheduler *scheduler, struct claimant *claimant, uint32_t max_rows,
                     struct claim *claim)
{
    pthread_mutex_lock(&scheduler->lock);
    remove_sleeper(scheduler, claimant);
    struct turn *turn = find_rows(scheduler, claimant, max_rows, claim);
    if (turn) {
        /* Move to the back, so that ties are served round-robin. */
        TAILQ_REMOVE(&scheduler->turns, turn, link);
        TAILQ_INSERT_TAIL(&scheduler->turns, turn, link);
        /* Each success wakes the next claimant, so work spreads without a stampede. */
        wake_one(scheduler, turn);
    } else {
        claimant->asleep = true;
        SLIST_INSERT_HEAD(&scheduler->sleepers, claimant, link);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return turn != NULL;
}

void scheduler_notify(struct scheduler *scheduler, const struct turn *turn)
{
    pthread_mutex_lock(&scheduler->lock);
    wake_one(scheduler, turn);
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_forget(struct scheduler *scheduler, struct claimant *claimant)
{
    pthread_mutex_lock(&scheduler->lock);
    if (!claimant->asleep)
        wake_in_pool(scheduler, claimant->pool);
    remove_sleeper(scheduler, claimant);
    pthread_mutex_unlock(&scheduler->lock);
}
