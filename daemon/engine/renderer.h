/*
 * A renderer is a thread that makes the pixels of one PyTorch worker's recorded images. The worker
 * sleeps during each request, so the thread takes its place on the CPU. It does not go through the
 * scheduler, whose queues would add their latency to every image.
 */
#pragma once

#include "common/cpuset.h"
#include "field/recorded_image.h"

/* What a renderer may use besides its client's buffers and its copy of one file. */
#define RENDERER_OWN_BYTES (RECORDED_IMAGE_MAX_HELD + 4 * MIB)

struct renderer;

/* Starts the thread. The caller passes `*client_fd` to the client, for its requests. */
int renderer_start(struct table_place tables, const struct cpuset *cpus, struct renderer **started,
                   int *client_fd, struct error *error);

/* Sets the bytes that the client's buffers and the copy of its file may take together. */
void renderer_allow(struct renderer *renderer, uint64_t bytes);

/* Does not wait: the thread ends after its current request. */
void renderer_free(struct renderer *renderer);

/* Waits for the threads of all freed renderers. */
void renderers_wait(void);
