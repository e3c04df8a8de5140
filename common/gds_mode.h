/* Whether and how a stream uses GPUDirect Storage. The numbers are part of the ring's layout. */
#pragma once

enum gds_mode {
    GDS_OFF,
    GDS_DIRECT,        /* cuFile fails rather than read through host memory */
    GDS_UNCONFIRMED,   /* cuFile has a direct path, but may silently fall back */
    GDS_COMPATIBILITY, /* cuFile has no direct path */
    GDS_MODES,
};

#define GDS_NEEDS_IPC "it needs the ipc hand-off"

static inline const char *gds_mode_name(enum gds_mode mode)
{
    static const char *const names[] = {"off", "direct", "unconfirmed", "compatibility"};
    return names[mode];
}

/* For a mode other than GDS_OFF. */
static inline const char *gds_mode_reason(enum gds_mode mode)
{
    if (mode == GDS_DIRECT)
        return "cuFile reads from storage straight into the GPU";
    if (mode == GDS_UNCONFIRMED)
        return "cuFile has a direct path, but is allowed to read through host memory instead";
    return "cuFile is in compatibility mode, and reads through host memory of its own";
}
