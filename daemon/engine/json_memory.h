#pragma once

/*
 * Call before any use of jansson, which takes a failed allocation for a syntax error, or drops a
 * character and parses on. Allocations then retry for a second, after which the engine exits.
 */
void json_insist_on_memory(void);
