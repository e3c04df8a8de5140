#include "engine/stats/setup.h"

#include "field/image.h"

static void describe_image(const struct field *image, struct setup_report *report)
{
    Wire__StreamSetup *setup = &report->message;
    struct normalization applied = image_field_normalization(image);
    for (size_t channel = 0; channel < IMAGE_CHANNELS; channel++) {
        report->gain[channel] = applied.gain[channel];
        report->bias[channel] = applied.bias[channel];
    }
    setup->n_gain = setup->n_bias = IMAGE_CHANNELS;
    setup->gain = report->gain;
    setup->bias = report->bias;
    setup->augments = image_field_is_random(image);
}

Wire__StreamSetup *setup_describe(const struct pipeline *pipeline, struct setup_report *report)
{
    Wire__StreamSetup *setup = &report->message;
    wire__stream_setup__init(setup);
    setup->dataset_samples = pipeline->source->samples;
    setup->dataset_bytes = pipeline->source->bytes;
    setup->format = (char *)pipeline->source->format->name;
    setup->batch_bytes = pipeline->layout.payload_size;
    setup->prefetch = pipeline->layout.slots - 2;
    setup->shuffle_block = pipeline->shuffle_block;
    setup->cache = !pipeline->cache_table ? "" : pipeline->caches_pixels ? "decoded" : "encoded";
    setup->has_baseline = pipeline->baseline.is_set;
    setup->staged = pipeline->store->makes_local_copies;
    for (unsigned i = 0; i < pipeline->field_count && !setup->gain; i++) {
        if (pipeline->fields[i].type == &image_field)
            describe_image(&pipeline->fields[i], report);
    }
    return setup;
}
