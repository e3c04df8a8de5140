#include "engine/device/handoff.h"

#include <string.h>

#include "common/text.h"
#include "common/util.h"
#include "engine/device/gds_route.h"

int handoff_init(struct handoff *handoff, const Wire__Open *request, struct error *error)
{
    const Wire__Gpu *gpu = request->gpu;
    if (gpu ? gpu->uuid.len != GPU_UUID_SIZE : request->device_slots)
        return fail(error, EPROTO, "Open names no GPU by a UUID of %d bytes", GPU_UUID_SIZE);
    if (!gpu)
        return 0;
    handoff->has_gpu = true;
    handoff->wants_gds = request->gds && request->device_slots;
    memcpy(handoff->uuid, gpu->uuid.data, GPU_UUID_SIZE);
    text_escape(handoff->pci_bus_id, sizeof(handoff->pci_bus_id), gpu->pci_bus_id);
    handoff->gpu_bytes = gpu->total_bytes;
    return 0;
}

void handoff_cleanup(struct handoff *handoff)
{
    unwatch(&handoff->import_done);
}

void handoff_size(struct handoff *handoff, const struct pipeline *pipeline, Wire__Reserve *reserve)
{
    const struct slot_layout *layout = &pipeline->layout;
    if (!handoff->has_gpu)
        return;
    reserve->pinned_bytes = handoff->pinned_bytes = layout->slots * layout->slot_size;
    uint64_t buffer_bytes = handoff->wants_gds ? gds_route_device_bytes(pipeline) : 0;
    reserve->device_bytes = handoff->device_bytes = layout->device_bytes + buffer_bytes;
    reserve->gpu_uuid = (ProtobufCBinaryData){GPU_UUID_SIZE, handoff->uuid};
    reserve->gpu_bytes = handoff->gpu_bytes;
}

static void on_import_done(evutil_socket_t fd, short what, void *argument)
{
    struct handoff *handoff = argument;
    struct error error;
    char refusal[2 * sizeof(error.text)];
    Wire__Imported imported = WIRE__IMPORTED__INIT;
    if (copier_result(handoff->copier, &error) < 0)
        imported.refusal = text_escape(refusal, sizeof(refusal), error.text);
    peer_send(handoff->peer, WIRE_MESSAGE(IMPORTED, imported, &imported), -1);
}

int handoff_import(struct handoff *handoff, struct event_base *base, struct peer *peer,
                   struct stream *stream, const Wire__Import *import, int *lease,
                   struct error *error)
{
    if (!handoff->device_bytes || handoff->copier || handoff->path[0])
        return fail(error, EPROTO, "Import is for a stream with device slots, and comes once");
    if (import->handle.len != GPU_HANDLE_SIZE || *lease < 0)
        return fail(error, EPROTO, "Import needs a handle of %d bytes and a lease",
                    GPU_HANDLE_SIZE);
    struct import_request request = {0};
    memcpy(request.uuid, handoff->uuid, GPU_UUID_SIZE);
    memcpy(request.handle, import->handle.data, GPU_HANDLE_SIZE);
    if (stream_start_copier(stream, &request, handoff->wants_gds, take_fd(lease), &handoff->copier,
                            error) < 0)
        return error->code;
    handoff->peer = peer;
    handoff->import_done =
        watch(base, copier_fd(handoff->copier), EV_READ, 0, on_import_done, handoff);
    return handoff->import_done ? 0 : fail_no_memory(error);
}

static bool path_is_possible(const struct handoff *handoff, const char *path)
{
    if (!handoff->device_bytes)
        return handoff->has_gpu && strcmp(path, "pinned") == 0;
    return strcmp(path, "upload") == 0 || (handoff->copier && strcmp(path, "ipc") == 0);
}

int handoff_settle(struct handoff *handoff, const Wire__Handoff *choice, struct error *error)
{
    if (handoff->path[0] || !path_is_possible(handoff, choice->path))
        return fail(error, EPROTO, "Handoff must name a path that the stream has, and comes once");
    text_escape(handoff->path, sizeof(handoff->path), choice->path);
    text_escape(handoff->reason, sizeof(handoff->reason), choice->reason);
    if (handoff->copier && strcmp(choice->path, "ipc") != 0)
        copier_stop(handoff->copier);
    return 0;
}

void handoff_describe(struct handoff *handoff, Wire__StreamStatus *status)
{
    status->handoff = handoff->has_gpu ? handoff->path : "host";
    status->handoff_reason = handoff->reason;
    status->gds = (char *)gds_mode_name(GDS_OFF);
    status->gds_reason = handoff->wants_gds ? GDS_NEEDS_IPC : "";
    status->gpu = handoff->pci_bus_id;
    status->pinned_bytes = handoff->pinned_bytes;
    status->device_bytes = handoff->device_bytes;
    status->opening |= handoff->has_gpu && !handoff->path[0];
}
