/* The evidence and the remedy for each cause of rules.c that lies in an object store. */
#pragma once

#include "client/feedctl/doctor/report.h"

void explain_stuck_store(const struct subject *subject, struct finding *finding);
void explain_store_throttling(const struct subject *subject, struct finding *finding);
void explain_store_errors(const struct subject *subject, struct finding *finding);
void explain_small_cache(const struct subject *subject, struct finding *finding);
void explain_network_latency(const struct subject *subject, struct finding *finding);
void explain_network_bandwidth(const struct subject *subject, struct finding *finding);
