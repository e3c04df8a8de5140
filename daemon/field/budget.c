#include "field/budget.h"

void budget_set_limit(struct budget *budget, size_t limit)
{
    pthread_mutex_lock(&budget->lock);
    budget->limit = limit;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

void budget_acquire(struct budget *budget, size_t bytes)
{
    if (bytes == 0)
        return;
    pthread_mutex_lock(&budget->lock);
    uint64_t ticket = budget->next_ticket++;
    while (ticket != budget->now_serving || (budget->used && budget->used + bytes > budget->limit))
        pthread_cond_wait(&budget->changed, &budget->lock);
    budget->used += bytes;
    budget->now_serving++;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}

void budget_release(struct budget *budget, size_t bytes)
{
    if (bytes == 0)
        return;
    pthread_mutex_lock(&budget->lock);
    budget->used -= bytes;
    pthread_cond_broadcast(&budget->changed);
    pthread_mutex_unlock(&budget->lock);
}
