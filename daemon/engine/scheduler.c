#include "engine/scheduler.h"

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

static void wake_one(struct scheduler *scheduler)
{
    struct claimant *sleeper = SLIST_FIRST(&scheduler->sleepers);
    if (sleeper) {
        remove_sleeper(scheduler, sleeper);
        sleeper->wake(sleeper);
    }
}

bool scheduler_claim(struct scheduler *scheduler, struct claimant *claimant, uint32_t max_rows,
                     struct claim *claim)
{
    pthread_mutex_lock(&scheduler->lock);
    remove_sleeper(scheduler, claimant);
    struct turn *turn = TAILQ_FIRST(&scheduler->turns);
    while (turn && !stream_claim(turn->stream, max_rows, claim))
        turn = TAILQ_NEXT(turn, link);
    if (turn) {
        TAILQ_REMOVE(&scheduler->turns, turn, link);
        TAILQ_INSERT_TAIL(&scheduler->turns, turn, link);
        /* Each success wakes the next claimant, so work spreads without a stampede. */
        wake_one(scheduler);
    } else {
        claimant->asleep = true;
        SLIST_INSERT_HEAD(&scheduler->sleepers, claimant, link);
    }
    pthread_mutex_unlock(&scheduler->lock);
    return turn != NULL;
}

void scheduler_notify(struct scheduler *scheduler)
{
    pthread_mutex_lock(&scheduler->lock);
    wake_one(scheduler);
    pthread_mutex_unlock(&scheduler->lock);
}

void scheduler_forget(struct scheduler *scheduler, struct claimant *claimant)
{
    pthread_mutex_lock(&scheduler->lock);
    remove_sleeper(scheduler, claimant);
    pthread_mutex_unlock(&scheduler->lock);
}
