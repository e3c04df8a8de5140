#include "engine/stats/baseline.h"

#include <string.h>

#include "common/text.h"

int baseline_parse(const char *text, struct baseline *baseline, struct error *error)
{
    json_error_t problem;
    json_auto_t *root = json_loads(text + text_bom_size(text, strlen(text)), 0, &problem);
    if (!root)
        return fail(error, EINVAL, "the baseline is not JSON: line %d: %s", problem.line,
                    problem.text);
    const char *format = json_string_value(json_object_get(root, "format"));
    if (!format || strcmp(format, "feedd-baseline") != 0)
        return fail(error, EINVAL, "the baseline is not a file that feedctl tune has accepted");
    if (json_integer_value(json_object_get(root, "version")) != 1)
        return fail(error, EINVAL, "the baseline is of a version that this feedd does not know");
    if (json_unpack_ex(root, &problem, 0, "{s:I, s:I, s:{s:F, s:F, s:F}}", "dataset_samples",
                       &baseline->dataset_samples, "batch_size", &baseline->batch_size, "measured",
                       "samples_per_second", &baseline->samples_per_second, "wait_p99_seconds",
                       &baseline->wait_p99_seconds, "step_seconds", &baseline->step_seconds) < 0)
        return fail(error, EINVAL, "the baseline is incomplete: %s", problem.text);
    baseline->is_set = true;
    return 0;
}
