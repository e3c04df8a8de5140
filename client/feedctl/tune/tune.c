/* feedctl tune: a sweep, a comparison with a baseline, or a roll back. */
#include "client/feedctl/dataset.h"
#include "client/feedctl/tune/baseline.h"
#include "client/feedctl/tune/summary.h"
#include "client/feedctl/tune/trainer.h"

#define DEFAULT_REPORT "tune.html"

static int failure(struct error *error)
{
    /* Ctrl-C reaches our daemon too, so the error may be about that. */
    interrupt_check(error);
    return complain("", error->text, EXIT_FAILURE);
}

static void findings_cleanup(struct findings *findings)
{
    json_decref(findings->conditions);
    strings_cleanup(&findings->verdict);
    strings_cleanup(&findings->caveats);
}

static int check_outputs(const struct spec *spec, const char *report, const char *baseline,
                         struct error *error)
{
    const char *const *sources = spec->options.sources;
    if (output_check_place(report, sources, "--output", error) < 0 ||
        report_check_path(report, error) < 0)
        return error->code;
    if (!baseline)
        return 0;
    return output_check_place(baseline, sources, "--accept", error)
               ?: baseline_check_path(baseline, error);
}

static bool survived_faults(const struct findings *findings)
{
    bool survived = true;
    for (size_t i = 0; i < FAULT_CHECKS; i++)
        survived &= findings->faults[i].passed;
    return survived;
}

static int find(struct findings *findings, struct bench *bench, struct error *error)
{
    struct sweep *sweep = &findings->sweep;
    if (bench_open(bench, error) < 0 || sweep_run(sweep, bench, error) < 0 ||
        faults_check(bench, &sweep->chosen->setting, findings->faults, error) < 0)
        return error->code;
    if (!(findings->conditions = conditions_json(bench)) ||
        (!survived_faults(findings) && say(&findings->verdict, "The fault check failed.") < 0) ||
        summarize_sweep(bench, sweep, &findings->verdict) < 0 ||
        summarize_caveats(bench, sweep->chosen, &sweep->cold, &findings->caveats) < 0)
        return fail_no_memory(error);
    return 0;
}

/* The figures are printed first, so that a full disk does not lose them. */
static int deliver(const struct findings *findings, const struct command *command,
                   const char *report)
{
    int status = command->as_json ? print_json(findings_json(findings)) : EXIT_SUCCESS;
    if (!command->as_json)
        findings_print(findings);
    fflush(stdout);
    struct error error;
    if (report_write(findings, report, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    complain("wrote the report ", report, 0);

    const char *baseline = command->tune.accept;
    if (!findings->sweep.fits || !survived_faults(findings))
        return baseline ? complain("nothing was accepted into ", baseline, EXIT_FAILURE)
                        : EXIT_FAILURE;
    if (baseline && baseline_save(findings, baseline, &error) < 0)
        return complain("", error.text, EXIT_FAILURE);
    return baseline ? complain("wrote the baseline ", baseline, status) : status;
}

static int run_sweep(const struct command *command)
{
    struct error error;
    AUTO(spec) struct spec spec = {0};
    if (spec_load(&spec, command->paths[0], &error) < 0)
        return failure(&error);
    struct tune_plan plan = tune_plan_default(&spec);
    if (tune_plan_complete(&plan, command, &error) < 0)
        return complain("", error.text, EXIT_USAGE);
    const char *report = command->output ?: DEFAULT_REPORT;
    AUTO(bench) struct bench bench = {.spec = &spec, .plan = &plan};
    AUTO(findings) struct findings findings = {.bench = &bench};
    if (check_outputs(&spec, report, command->tune.accept, &error) < 0 ||
        find(&findings, &bench, &error) < 0)
        return failure(&error);
    return deliver(&findings, command, report);
}

static int run_canary(const struct command *command)
{
    struct error error;
    AUTO(accepted) struct accepted accepted = {0};
    AUTO(spec) struct spec newer = {0};
    const char *newer_path = command->paths[0];
    if (baseline_load(&accepted, command->tune.compare, &error) < 0 ||
        (newer_path && spec_load(&newer, newer_path, &error) < 0))
        return failure(&error);
    if (tune_plan_complete(&accepted.plan, command, &error) < 0)
        return complain("", error.text, EXIT_USAGE);
    int holds =
        canary_run(&accepted, newer_path ? &newer : &accepted.spec, command->as_json, &error);
    return holds < 0 ? failure(&error) : holds ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int roll_back(const struct command *command)
{
    struct error error;
    AUTO(accepted) struct accepted restored = {0};
    AUTO(strings) struct strings advice = {0};
    if (baseline_roll_back(command->tune.roll_back, &restored, &error) < 0)
        return failure(&error);
    if (summarize_setting(&restored.spec, &restored.setting, &advice) < 0)
        return complain("out of memory", "", EXIT_FAILURE);
    if (command->as_json)
        return print_json(json_pack("{s:o, s:o}", "setting", setting_json(&restored.setting),
                                    "verdict", sentences_json(&advice)));
    char setting[SETTING_TEXT_SIZE];
    printf("The baseline is %s again.\n", setting_describe(&restored.setting, setting));
    print_sentences(&advice);
    return EXIT_SUCCESS;
}

/* Says why the arguments conflict, or returns NULL. */
static const char *misuse(const struct command *command)
{
    const struct tune_flags *flags = &command->tune;
    const char *const *paths = command->paths;
    bool shapes_sweep = flags->step_time || flags->workers || flags->prefetch || flags->ranks ||
                        flags->min_gain || flags->warm_only || flags->accept || command->output;
    bool shapes_runs = flags->runs || flags->warm_up || command->given & TAKES_SECONDS ||
                       flags->tolerance || flags->wait_budget || flags->headroom || flags->max_swap;
    if (flags->roll_back)
        return paths[0] || flags->compare || shapes_sweep || shapes_runs
                   ? "--roll-back measures nothing, and takes only --json"
                   : NULL;
    if (flags->compare && shapes_sweep)
        return "--compare keeps the baseline's setting, step and ranks, and writes no file";
    if (paths[0] ? paths[1] != NULL : !flags->compare)
        return "tune takes one spec: the file that loader.save_spec() writes. It cannot tune a "
               "loader whose Dataset runs in PyTorch's workers: ask feedctl doctor about that";
    return NULL;
}

int tune(const struct command *command)
{
    const char *mistake = misuse(command);
    if (mistake)
        return complain(mistake, "", EXIT_USAGE);
    interrupt_catch();
    int status = command->tune.roll_back ? roll_back(command)
                 : command->tune.compare ? run_canary(command)
                                         : run_sweep(command);
    interrupt_deliver();
    return status;
}
