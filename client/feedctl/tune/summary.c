#include "client/feedctl/tune/summary.h"

#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <sys/utsname.h>

#include "client/feedctl/dataset.h"
#include "client/feedctl/tune/document.h"
#include "common/kernel_file.h"
#include "common/text.h"
#include "common/util.h"

/* What a measurement holds for: the machine, the data and the method. */

__attribute__((format(printf, 3, 4))) static void put(json_t *conditions, const char *title,
                                                      const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    json_object_set_new(conditions, title, document_text(text));
}

static void put_processor(json_t *conditions, const Wire__EngineStatus *engine)
{
    char info[4096], model[128] = "unknown model", quota[32] = "";
    kernel_file_read("/proc/cpuinfo", info, sizeof(info));
    const char *line = strstr(info, "model name");
    if (line)
        sscanf(line, "model name : %127[^\n]", model);
    if (engine->usage->cpu_quota)
        snprintf(quota, sizeof(quota), ", with a quota of %u", engine->usage->cpu_quota);
    put(conditions, "CPUs", "%u of %s%s; %s", usable_cpu_count(), model, quota, engine->simd);
}

static void put_machine(json_t *conditions, const Wire__Status *status)
{
    char date[32];
    strftime(date, sizeof(date), "%F %R UTC", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    struct utsname system = {0};
    uname(&system);
    const Wire__EngineStatus *engine = status->engines[0];
    put(conditions, "Date", "%s", date);
    put(conditions, "Host", "%s", status->node->hostname);
    put(conditions, "Software", "feedd %s on Linux %s", status->version, system.release);
    put_processor(conditions, engine);
    put(conditions, "Memory", "%.1f GiB usable", (double)engine->usage->usable_bytes / GIB);
}

static void put_steps(json_t *conditions, const char *title, const struct spec *spec,
                      const char *key)
{
    AUTO_FREE char *text =
        json_dumps(json_object_get(spec->json, key), JSON_SORT_KEYS | JSON_REAL_PRECISION(6));
    if (text && strcmp(text, "[]") != 0)
        put(conditions, title, "%s", text);
}

static void put_loader(json_t *conditions, const struct bench *bench)
{
    const struct feedd_options *options = &bench->spec->options;
    const Wire__StreamStatus *stream = bench_stream(bench);
    const Wire__StreamSetup *setup = stream->setup;
    if (options->name)
        put(conditions, "Loader", "%s", options->name);
    put(conditions, "Source", "%s%s", options->sources[0], options->sources[1] ? " and more" : "");
    put(conditions, "Data", "%" PRIu64 " samples, %.1f MiB, %s", setup->dataset_samples,
        (double)setup->dataset_bytes / MIB, setup->format);
    put(conditions, "Reads", "%s%s%s%s", stream->direct_io ? "direct" : "through the page cache",
        setup->staged ? ", staged" : "", *setup->cache ? ", cached " : "", setup->cache);
    put(conditions, "Batches", "%u samples, %.1f MiB, %s; hand-off: %s", options->batch_size,
        (double)setup->batch_bytes / MIB,
        options->shuffle || options->own_indices ? "shuffled" : "in order", stream->handoff);
    put_steps(conditions, "Fields", bench->spec, "fields");
    put_steps(conditions, "Transform", bench->spec, "transform");
    put_steps(conditions, "Batch transform", bench->spec, "batch_transform");
}

static void put_method(json_t *conditions, const struct tune_plan *plan)
{
    const struct limits *limits = &plan->limits;
    char steps[64] = "that never compute", waits[64] = "", gain[64] = "";
    if (limits->step_seconds > 0) {
        snprintf(steps, sizeof(steps), "that sleep for %g ms", 1e3 * limits->step_seconds);
        snprintf(waits, sizeof(waits), "; p99 wait within %g%% of a step",
                 100 * limits->wait_budget);
    }
    if (limits->min_gain > 0)
        snprintf(gain, sizeof(gain), "; more workers must gain %g%%", 100 * limits->min_gain);
    put(conditions, "Trainer", "%u rank%s, with steps %s", plan->ranks, plan->ranks == 1 ? "" : "s",
        steps);
    put(conditions, "Runs", "%u of %g s for each setting, after %g s of warm-up", plan->runs,
        plan->seconds, plan->warm_up_seconds);
    put(conditions, "Limits",
        "within %g%% of the best rate%s; %g%% of memory available; up to %g MiB swapped%s",
        100 * limits->tolerance, waits, 100 * limits->headroom, limits->max_swap_bytes / MIB, gain);
}

json_t *conditions_json(const struct bench *bench)
{
    json_t *conditions = json_object();
    put_machine(conditions, bench->status->status);
    put_loader(conditions, bench);
    put_method(conditions, bench->plan);
    return conditions;
}

int conditions_compare(const json_t *earlier, const json_t *now, struct strings *differences)
{
    json_auto_t *titles = json_copy((json_t *)now);
    json_object_update_missing(titles, (json_t *)earlier);
    json_object_del(titles, "Date");
    const char *title;
    json_t *unused;
    json_object_foreach (titles, title, unused) {
        const char *was = text_at(earlier, title) ?: "none", *is = text_at(now, title) ?: "none";
        if (strcmp(was, is) != 0 &&
            strings_add(differences, text_format("%s: was %s; is %s", title, was, is)) < 0)
            return -ENOMEM;
    }
    return 0;
}

/* Measurements in sentences. */

#define STEPS_FOR_P99 100
#define NOTABLE_FOREIGN_SHARE 0.1

int say(struct strings *sentences, const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    return strings_add(sentences, length < 0 ? NULL : text);
}

int summarize_setting(const struct spec *spec, const struct setting *setting,
                      struct strings *advice)
{
    /* The drop-in asks for one batch more than its prefetch_factor. */
    unsigned depth = spec->is_drop_in ? MAX(setting->prefetch - 1, 1) : setting->prefetch;
    const char *pinning = memory_of_spec(spec) != MEMORY_PINNED ? ""
                          : setting->memory == MEMORY_PINNED    ? " and pin_memory=True"
                                                                : " and pin_memory=False";
    int result =
        say(advice, "Set workers = %u in feedd.conf, and give the loader %s=%u%s.",
            setting->workers, spec->is_drop_in ? "prefetch_factor" : "prefetch", depth, pinning);
    AUTO_FREE char *cpus = setting_cpu_list(setting);
    if (cpus)
        result |= say(advice, "Keep the daemon to CPUs %s, by taskset or CPUAffinity=.", cpus);
    return result;
}

static int say_choice(const struct limits *limits, const struct sweep *sweep,
                      struct strings *verdict)
{
    char setting[SETTING_TEXT_SIZE], broken[256];
    setting_describe(&sweep->chosen->setting, setting);
    struct outcome outcome = score_outcome(&sweep->chosen->score);
    if (!sweep->fits)
        return say(verdict, "No setting fits the limits.")
                   ?: say(verdict, "The nearest is %s, with %.0f samples/s: %s.", setting,
                          outcome.rate, limits_explain(limits, &outcome, broken, sizeof(broken)));
    return say(verdict, "Use %s.", setting)
               ?: say(verdict,
                      "It gives each rank %.0f samples/s, and is the smallest setting that fits "
                      "within %g%% of the best%s.",
                      outcome.rate, 100 * limits->tolerance,
                      limits->min_gain > 0 ? " that gains enough" : "");
}

int summarize_sweep(const struct bench *bench, const struct sweep *sweep, struct strings *verdict)
{
    const struct limits *limits = &bench->plan->limits;
    int result = say_choice(limits, sweep, verdict);
    if (sweep->flat_out.score.runs) {
        double needed = bench->spec->options.batch_size / limits->step_seconds;
        double most = score_outcome(&sweep->flat_out.score).rate;
        result |= say(verdict,
                      "The step needs %.0f samples/s. Flat out it gives %.0f, or %.2f times that.",
                      needed, most, most / needed);
    }
    if (sweep->cold.score.runs)
        result |= say(verdict, "Cold, as in a first epoch, it gives %.0f samples/s.",
                      score_outcome(&sweep->cold.score).rate);
    if (sweep->fits)
        result |= summarize_setting(bench->spec, &sweep->chosen->setting, verdict);
    return result;
}

static int doubt_machine(const struct bench *bench, const struct score *score,
                         struct strings *caveats)
{
    int result = 0;
    if (bench->live_streams)
        result |= say(caveats, "The node had %zu live stream%s, so the runs had a lower priority.",
                      bench->live_streams, bench->live_streams == 1 ? "" : "s");
    double foreign = score->foreign_cpu_seconds / score->engine_seconds;
    if (foreign > NOTABLE_FOREIGN_SHARE * usable_cpu_count())
        result |= say(caveats, "Other work kept %.1f of the %u CPUs busy.",
                      MIN(foreign, usable_cpu_count()), usable_cpu_count());
    return result;
}

static int doubt_method(const struct tune_plan *plan, const struct score *score,
                        struct strings *caveats)
{
    int result = 0;
    double spread = score_outcome(score).spread;
    if (spread > plan->limits.tolerance)
        result |= say(
            caveats,
            "Its runs differ by %.1f%%, which is over the tolerance: raise --seconds or --runs.",
            100 * spread);
    if (plan->limits.step_seconds == 0)
        result |=
            say(caveats, "Without --step-time, this is the top speed, and waits have no limit.");
    else if (score->steps < STEPS_FOR_P99)
        result |=
            say(caveats, "Its p99 wait is only the longest of %" PRIu64 " steps: raise --seconds.",
                score->steps);
    if (score_disk_share(score) > 0.5)
        result |= say(caveats, "Warm runs still read %.0f%% of their bytes from storage.",
                      100 * score_disk_share(score));
    return result;
}

static int doubt_spec(const struct bench *bench, struct strings *caveats)
{
    int result = strings_extend(caveats, &bench->warnings);
    const json_t *left_out = json_object_get(bench->spec->json, "left_out");
    for (size_t i = 0; i < json_array_size(left_out); i++) {
        const char *what = json_string_value(json_array_get(left_out, i));
        result |= what ? say(caveats, "Not measured: %s.", what) : 0;
    }
    if (memory_of_spec(bench->spec) == MEMORY_PINNED && !bench->uploaders[0])
        result |= say(caveats, "There is no GPU, so pin_memory was not measured.");
    return result;
}

int summarize_caveats(const struct bench *bench, const struct trial *trial,
                      const struct trial *cold, struct strings *caveats)
{
    int result = doubt_machine(bench, &trial->score, caveats)
                     ?: doubt_method(bench->plan, &trial->score, caveats);
    /* As on a tmpfs, which has no direct reads. */
    if (cold && cold->score.runs && score_disk_share(&cold->score) < 0.5)
        result |= say(caveats,
                      "Cold runs may have been warm: the kernel counted %.0f%% of their bytes as "
                      "from storage.",
                      100 * score_disk_share(&cold->score));
    return result ?: doubt_spec(bench, caveats);
}
