#include "host/gpu_sampler.h"

#include <sys/eventfd.h>

#include "base/thread.h"
#include "common/old_glibc.h"

#define FRESH_NS (200 * NS_PER_MS) /* NVML updates its figure 1 to 6 times a second */
#define OVERDUE_NS NS_PER_S
#define STALE_NS (5 * NS_PER_S)

/*
 * NVML stays open this long after a request. It is slow to open, but blocks GPU resets while open.
 */
#define LINGER_NS (20 * NS_PER_S)
#define RETRY_NS (60 * NS_PER_S) /* after NVML failed to open */

static struct {
    pthread_mutex_t lock; /* never held during a call to NVML */
    pthread_cond_t asked;
    int signal_fd;
    bool has_thread;
    uint64_t asked_ns; /* 0 if no request is pending */
    uint64_t sampled_ns, fresh_until_ns;
    struct gpu_samples samples;
} sampler = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .signal_fd = -1};

static void publish(const struct gpu_samples *samples, uint64_t fresh_ns)
{
    pthread_mutex_lock(&sampler.lock);
    sampler.samples = *samples;
    sampler.sampled_ns = now_ns();
    sampler.fresh_until_ns = sampler.sampled_ns + fresh_ns;
    sampler.asked_ns = 0;
    pthread_mutex_unlock(&sampler.lock);
    eventfd_write(sampler.signal_fd, 1);
}

static bool await_request(void)
{
    uint64_t deadline_ns = now_ns() + LINGER_NS;
    pthread_mutex_lock(&sampler.lock);
    while (!sampler.asked_ns && cond_wait_until(&sampler.asked, &sampler.lock, deadline_ns) == 0)
        continue;
    bool is_asked = sampler.asked_ns;
    pthread_mutex_unlock(&sampler.lock);
    return is_asked;
}

static void serve_requests(void)
{
    struct gpu_samples samples = {0};
    if (!nvml_use_open()) {
        publish(&samples, RETRY_NS);
        return;
    }
    do {
        nvml_use_sample(&samples);
        publish(&samples, FRESH_NS);
    } while (await_request());
    nvml_use_close();
}

static void *run_sampler(void *unused)
{
    for (bool goes_on = true; goes_on;) {
        serve_requests();
        /* A request may have arrived while NVML was closing. */
        pthread_mutex_lock(&sampler.lock);
        goes_on = sampler.has_thread = sampler.asked_ns != 0;
        pthread_mutex_unlock(&sampler.lock);
    }
    return NULL;
}

int gpu_sampler_init(void)
{
    return sampler.signal_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void gpu_sampler_ask(void)
{
    pthread_mutex_lock(&sampler.lock);
    if (!sampler.asked_ns && now_ns() >= sampler.fresh_until_ns) {
        sampler.has_thread = sampler.has_thread || thread_start_masked(run_sampler, NULL) == 0;
        sampler.asked_ns = sampler.has_thread ? now_ns() : 0;
        pthread_cond_signal(&sampler.asked);
    }
    pthread_mutex_unlock(&sampler.lock);
}

bool gpu_sampler_is_busy(void)
{
    pthread_mutex_lock(&sampler.lock);
    bool is_busy = sampler.asked_ns && now_ns() - sampler.asked_ns < OVERDUE_NS;
    pthread_mutex_unlock(&sampler.lock);
    return is_busy;
}

void gpu_sampler_get(struct gpu_samples *samples)
{
    pthread_mutex_lock(&sampler.lock);
    *samples = sampler.samples;
    if (now_ns() - sampler.sampled_ns > STALE_NS)
        samples->count = 0;
    pthread_mutex_unlock(&sampler.lock);
}
