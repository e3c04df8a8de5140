/* feedctl topo gathers its report as JSON, and prints the text from that. */
#pragma once

#include <jansson.h>

void topo_print(const json_t *report);
