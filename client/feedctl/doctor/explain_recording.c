#include "client/feedctl/doctor/explain_recording.h"

#include "common/util.h"
#include "proto/monitor.h"

static double wait_ms_a_step(const struct figures *f)
{
    return MS * share_of(f->wait_seconds, f->steps);
}

static double percent_of_all(const struct figures *f, double images)
{
    return PERCENT * figures_recording_share(f, images);
}

void describe_recording(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding, "%.0f%% of %s were recorded.", percent_of_all(f, f->recorded_images),
                 recording_unit(f->images, f->samples));
    double named = 0;
    for (size_t i = 0; i < NAMED_CALLS && *subject->names.calls[i].call; i++) {
        const struct named_call *call = &subject->names.calls[i];
        add_evidence(finding, "%.0f%% were made real by %s at %s:%.0f.",
                     percent_of_all(f, call->images), call->call, call->file, call->line);
        named += call->images;
    }
    if (percent_of_all(f, f->real_images - named) >= 1)
        add_evidence(finding, "%.0f%% were made real by %s that needed their pixels.",
                     percent_of_all(f, f->real_images - named),
                     named > 0 ? "other calls" : "calls");
    double rest = PERCENT - percent_of_all(f, f->recorded_images + f->real_images);
    if (rest >= 1)
        add_evidence(finding, "%.0f%% had no image that the daemon could make.", rest);
}

void explain_stuck_dataset(const struct subject *subject, struct finding *finding)
{
    add_evidence(finding, "The trainer has waited %.1f s for one batch.",
                 subject->figures.no_progress_seconds);
    add_remedy(finding,
               "See whether the dataset's storage answers, as with ls and dmesg, and where "
               "the Dataset's code stands, as with py-spy dump.");
    if (subject->figures.num_workers > 0)
        add_remedy(finding, "With timeout=, the loader raises an error instead of waiting.");
}

void explain_worker_starts(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "Starting a pass took %.0f ms, %.0f times in %.0f steps. That is %.0f%% "
                 "of the waiting.",
                 MS * share_of(f->epoch_gap_seconds, f->epoch_gaps), f->epoch_gaps, f->steps,
                 PERCENT * MIN(share_of(f->epoch_gap_seconds, f->wait_seconds), 1));
    if (f->num_workers > 0 && f->persistent_workers == 0)
        add_remedy(finding, "Pass persistent_workers=True, so that the workers start only once.");
    else
        add_remedy(finding, "Make passes longer, or make the sampler and the Dataset do less when "
                            "one starts.");
}

void explain_no_workers(const struct subject *subject, struct finding *finding)
{
    add_evidence(finding, "With num_workers=0, the trainer spends %.1f ms making each batch.",
                 wait_ms_a_step(&subject->figures));
    add_remedy(finding, "Raise num_workers, so that batches are made during the steps.");
}

void explain_receiving(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding,
                 "A step finds %.1f of %.0f batches ready, and yet getting one takes %.1f ms.",
                 f->mean_ready_batches, f->prefetch, wait_ms_a_step(f));
    add_remedy(finding, "Have collate_fn return a few tensors, since each tensor and Python object "
                        "is unpickled in the trainer, and speed up a custom sampler. If samples "
                        "cost almost nothing, pass num_workers=0. More workers would not help.");
}

void explain_no_renderer(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(finding, "The daemon did not serve the loader for %.0f%% of its samples.",
                 PERCENT * MIN(share_of(f->samples_without_daemon, f->samples), 1));
    add_remedy(finding, "The script's log says why. If a budget is used up, raise it in "
                        "feedd.conf: feedctl status shows them.");
}

void explain_real_images(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    const struct named_call *call = subject->names.calls;
    add_evidence(finding,
                 "Python needed the pixels of %.0f%% of %s, and ran any later steps itself.",
                 percent_of_all(f, f->real_images), recording_unit(f->images, f->samples));
    add_remedy(finding,
               "Move %s after any crop and resize, or replace it with a step that feedd records.",
               *call->call ? call->call : "the call that needs them");
    if (*call->call)
        add_remedy(finding, "It is reached from %s:%.0f.", call->file, call->line);
}

void explain_slow_dataset(const struct subject *subject, struct finding *finding)
{
    const struct figures *f = &subject->figures;
    add_evidence(
        finding,
        "With num_workers=%.0f, a step finds %.1f of %.0f batches ready, and waits %.1f ms.",
        f->num_workers, f->mean_ready_batches, f->prefetch, wait_ms_a_step(f));
    if (f->images > 0)
        add_evidence(finding,
                     "A worker has %.0f us for each sample, of which the daemon takes %.0f us.",
                     US * share_of(f->num_workers * figures_total_seconds(f), f->samples),
                     US * share_of(f->decode_seconds + f->transform_seconds, f->samples));
    if (f->num_workers >= f->usable_cpus)
        add_remedy(finding,
                   "Give the job more than its %.0f CPUs, and raise num_workers with them.",
                   f->usable_cpus);
    else
        add_remedy(finding, "Raise num_workers from %.0f.", f->num_workers);
    add_remedy(finding,
               "If only some batches are slow, raise prefetch_factor from %.0f. Or speed up "
               "the Dataset and collate_fn.",
               share_of(f->prefetch, f->num_workers));
}
