/* Describes a stream's options and data for status replies. */
#pragma once

#include "engine/pipeline.h"

struct setup_report {
    Wire__StreamSetup message;
    double gain[IMAGE_CHANNELS], bias[IMAGE_CHANNELS];
};

Wire__StreamSetup *setup_describe(const struct pipeline *pipeline, struct setup_report *report);
