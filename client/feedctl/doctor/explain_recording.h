/*
 * The evidence and the remedies for a loader that PyTorch runs. They name only what such a loader
 * has: the arguments of PyTorch's DataLoader, and the code of its Dataset.
 */
#pragma once

#include "client/feedctl/doctor/report.h"

void explain_stuck_dataset(const struct subject *subject, struct finding *finding);
void explain_worker_starts(const struct subject *subject, struct finding *finding);
void explain_no_workers(const struct subject *subject, struct finding *finding);
void explain_receiving(const struct subject *subject, struct finding *finding);
void explain_no_renderer(const struct subject *subject, struct finding *finding);
void explain_real_images(const struct subject *subject, struct finding *finding);
void explain_slow_dataset(const struct subject *subject, struct finding *finding);

/* What became of the loader's samples, as evidence. */
void describe_recording(const struct subject *subject, struct finding *finding);
