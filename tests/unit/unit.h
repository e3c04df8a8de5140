/* Each unit test program defines add_tests(); main.c runs them. */
#pragma once

#include <check.h>

/* Check's deprecated macro of this name would hide ours. */
#undef fail

void add_tests(TCase *tests);
