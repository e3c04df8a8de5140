/* What the wheel needs from a newer glibc than 2.28, which is the oldest that it runs on. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

/* pthread_cond_clockwait(), with a deadline on the clock of now_ns(). Returns 0 or ETIMEDOUT. */
int cond_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, uint64_t deadline_ns);

/* closefrom(): closes `first` and every higher descriptor. */
void close_descriptors_from(int first);

/* The same without close_range(), which Linux has had since 5.9. Returns false without /proc. */
bool close_listed_descriptors_from(int first);
