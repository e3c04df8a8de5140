/*
 * One stream's use of GPUDirect Storage. Workers leave its records out of a slot, and the copier
 * brings them from storage to the device slot. After any failure, they go through the host again.
 */
#pragma once

#include "engine/batch.h"
#include "gpu/gds_reader.h"

struct gds_route;

/* The device memory that a route for this pipeline would use. */
uint64_t gds_route_device_bytes(const struct pipeline *pipeline);

/* Returns a route that is off until gds_route_open(), or NULL if memory is short. */
struct gds_route *gds_route_new(const struct pipeline *pipeline, struct ring *ring);
void gds_route_free(struct gds_route *route);

/* Any thread. A bit for each field that workers should now leave out; none for NULL. */
uint64_t gds_route_fields(const struct gds_route *route);

/* Any thread. The texts last as long as the route. */
void gds_route_describe(const struct gds_route *route, Wire__StreamStatus *status);

/* Any thread. Fails a delivery that is waiting for cuFile. Accepts NULL. */
void gds_route_interrupt(struct gds_route *route);

/* The rest are for the copier's thread. */

/* Fails only with -ENOTRECOVERABLE: any other obstacle leaves the route off. */
int gds_route_open(struct gds_route *route, const struct import *import, struct error *error);

/*
 * Fills the device slot of a batch whose `gds_fields` the workers left out. Data errors go into the
 * batch's report.
 */
int gds_route_deliver(struct gds_route *route, struct batch *batch, struct import *import,
                      struct error *error);

/* Call last. Returns the reader for the caller to free, or NULL. Accepts a NULL route. */
struct gds_reader *gds_route_take_reader(struct gds_route *route);
