/*
 * One stream's use of GPUDirect Storage. Workers leave its records out of a slot, and the copier
 * brings them from storage to the device slot. After any failure, they go through the host again.
 */
#pragma once

#include "engine/batch.h"
#include "gpu/gds_reader.h"

struct gds_route;

/* What it would take of the GPU's memory. */
uint64_t gds_route_device_bytes(const struct pipeline *pipeline);

/* NULL if memory is short. It is off until it is opened. */
struct gds_route *gds_route_new(const struct pipeline *pipeline, struct ring *ring);
void gds_route_free(struct gds_route *route);

/* Any thread. A bit for each field that workers should now leave out; none for NULL. */
uint64_t gds_route_fields(const struct gds_route *route);

/* Any thread. The texts last as long as the route. */
void gds_route_describe(const struct gds_route *route, Wire__StreamStatus *status);

/* Any thread; NULL is allowed. Has a delivery that waits for cuFile fail. */
void gds_route_interrupt(struct gds_route *route);

/* The rest are for the copier's thread. */

/* Fails only with -ENOTRECOVERABLE: any other obstacle leaves the route off. */
int gds_route_open(struct gds_route *route, const struct import *import, struct error *error);

/*
 * Fills the device slot of a batch whose `gds_fields` were left out. What is wrong with the data
 * goes into its report.
 */
int gds_route_deliver(struct gds_route *route, struct batch *batch, struct import *import,
                      struct error *error);

/* The last call. The reader is for the caller to free: NULL if there is none, or no route. */
struct gds_reader *gds_route_take_reader(struct gds_route *route);
