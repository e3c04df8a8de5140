/* feedctl check-gpu: runs the checks on each path, and reports. */
#include <stdio.h>

#include "client/feedctl/check_gpu/checks.h"
#include "client/feedctl/feedctl.h"
#include "common/text.h"
#include "common/util.h"

#define BANDWIDTH_TARGET 0.9

static const char *const path_names[] = {
    [RIG_IPC] = "ipc", [RIG_UPLOAD] = "upload", [RIG_GDS] = "gds"};

/* The JSON is always collected. Text is printed as results come, since each takes seconds. */
struct report {
    bool as_text;
    json_t *path;
    unsigned passed, failed;
};

static void add_outcome(struct report *report, const char *key, const char *title,
                        const char *outcome, const char *detail)
{
    char text[2048];
    text_escape(text, sizeof(text), detail);
    json_object_set_new(report->path, key,
                        json_pack("{s:s, s:s}", "outcome", outcome, "detail", text));
    if (report->as_text) {
        printf("  %-32s%s%s%s\n", title, outcome, *text ? ": " : "", text);
        fflush(stdout);
    }
}

static void add_check(struct report *report, const char *key, const char *title, int result,
                      const struct error *error)
{
    report->passed += result == 0;
    report->failed += result != 0;
    add_outcome(report, key, title, result == 0 ? "passed" : "failed",
                result == 0 ? "" : error->text);
}

static void add_figures(struct report *report, const struct figures *figures)
{
    json_object_update_new(report->path,
                           json_pack("{s:f, s:f, s:f, s:I}", "bytes_per_second",
                                     figures->bytes_per_second, "plain_bytes_per_second",
                                     figures->plain_bytes_per_second, "overlap", figures->overlap,
                                     "context_bytes", (json_int_t)figures->context_bytes));
    if (!report->as_text)
        return;
    double share = figures->bytes_per_second / figures->plain_bytes_per_second;
    printf("  %-32s%.1f GB/s, %.0f%% of a plain pinned copy%s\n", "copy bandwidth",
           figures->bytes_per_second / 1e9, 100 * share,
           share < BANDWIDTH_TARGET ? " (below 90%: see feedctl topo)" : "");
    printf("  %-32s%.0f%% of the copy's time\n", "hidden behind compute", 100 * figures->overlap);
    printf("  %-32s%.0f MiB\n", "second context", (double)figures->context_bytes / MIB);
}

static void check_bytes(const struct rig *rig, enum rig_target path, struct report *report)
{
    struct error error;
    int result = check_busy_consumer(rig, path, &error);
    add_check(report, "busy_consumer", "bytes under a busy consumer", result, &error);
    result = check_engine_killed(rig, path, &error);
    add_check(report, "engine_killed", "bytes after killing the engine", result, &error);
}

static void check_path(const struct rig *rig, enum rig_target path, struct victim *victim,
                       struct report *report)
{
    struct error error;
    struct feedd_loader *trial = NULL;
    int result = rig_open(rig, path, &trial, &error);
    feedd_loader_close(trial);
    /* Some GPUs cannot use IPC. Upload covers those, so this is not a failure. */
    if (path == RIG_IPC && result == -EINVAL) {
        add_outcome(report, "opens", "opens", "unavailable", error.text);
        return;
    }
    add_check(report, "opens", "opens", result, &error);
    if (result < 0)
        return;

    struct figures figures;
    result = measure_path(rig, path, &figures, &error);
    if (result < 0)
        add_check(report, "measures", "measures", result, &error);
    else
        add_figures(report, &figures);
    check_bytes(rig, path, report);

    const char *title = "bytes after killing a client";
    if (rig->gpu.ipc_obstacle)
        add_outcome(report, "client_killed", title, "skipped", rig->gpu.ipc_obstacle);
    else
        add_check(report, "client_killed", title, check_client_killed(rig, path, victim, &error),
                  &error);
}

/* Most machines lack GPUDirect Storage, so its absence is not a failure. */
static void check_gds(struct rig *rig, struct report *report)
{
    struct error error;
    struct gds_figures figures = {0};
    int result = rig_use_records(rig, &error) ?: measure_gds(rig, &figures, &error);
    if (result == 0 && figures.bytes_per_second == 0) {
        add_outcome(report, "opens", "opens", "unavailable", figures.reason);
        return;
    }
    add_check(report, "opens", "opens", result, &error);
    if (result < 0)
        return;
    add_outcome(report, "mode", "mode", figures.mode, figures.reason);
    json_object_set_new(report->path, "bytes_per_second", json_real(figures.bytes_per_second));
    if (report->as_text)
        printf("  %-32s%.1f GB/s\n", "read bandwidth", figures.bytes_per_second / 1e9);
    check_bytes(rig, RIG_GDS, report);
}

static int check_all_paths(struct rig *rig, struct victim *victims, bool as_json)
{
    char name[4 * sizeof(rig->gpu.name)];
    text_escape(name, sizeof(name), rig->gpu.name);
    if (!as_json)
        printf("cuda:%d: %s at %s\n", rig->gpu.ordinal, name, rig->gpu.pci_bus_id);
    json_auto_t *paths = json_object();
    struct report report = {.as_text = !as_json};
    for (enum rig_target path = RIG_IPC; path <= RIG_GDS; path++) {
        if (!as_json)
            printf("\n%s\n", path_names[path]);
        report.path = json_object();
        if (path == RIG_GDS)
            check_gds(rig, &report);
        else
            check_path(rig, path, &victims[path], &report);
        json_object_set_new(paths, path_names[path], report.path);
    }
    if (!as_json)
        printf("\n%u passed, %u failed\n", report.passed, report.failed);
    else if (print_json(json_pack("{s:b, s:i, s:s, s:s, s:O}", "passed", report.failed == 0,
                                  "device", rig->gpu.ordinal, "name", name, "pci_bus_id",
                                  rig->gpu.pci_bus_id, "paths", paths)))
        return EXIT_FAILURE;
    return report.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int check_gpu(int device, bool as_json)
{
    struct error error;
    AUTO(rig) struct rig rig = {0};
    struct victim victims[RIG_UPLOAD + 1] = {0};
    bool ready = rig_start(&rig, device, &error) == 0 &&
                 victim_start(&victims[RIG_IPC], &rig, RIG_IPC, &error) == 0 &&
                 victim_start(&victims[RIG_UPLOAD], &rig, RIG_UPLOAD, &error) == 0 &&
                 rig_start_gpu(&rig, &error) == 0;
    int status =
        ready ? check_all_paths(&rig, victims, as_json) : complain("", error.text, EXIT_FAILURE);
    for (size_t i = 0; i < ARRAY_SIZE(victims); i++)
        victim_cleanup(&victims[i]);
    return status;
}
