/* What the test orders a program to fail. It writes to the file that $FEEDD_TEST_ORDERS names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct orders {
    _Atomic int32_t pid, kind;
    _Atomic int32_t countdown; /* the call that takes it from 1 to 0 fails */
    /* For the engine: calls that are the same for every dataset, and so need not count again. */
    _Atomic int32_t skips_start_up, skips_json;
};

extern struct orders *orders;
extern _Thread_local bool spared; /* this thread's calls neither fail nor count */

/* The linker sends feedd's own calls to these: see meson.build. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WRAP(type, name, parameters)                         \
    type real_##name parameters __asm__("__real_" #name);    \
    type wrapped_##name parameters __asm__("__wrap_" #name); \
    type wrapped_##name parameters
/* NOLINTEND(bugprone-macro-parentheses) */
