/* The chosen profile in ~/.aws/config and ~/.aws/credentials. */
#pragma once

#include <stdbool.h>

#include "common/error.h"
#include "common/list.h"

/* Starts zeroed. */
struct aws_profile {
    const char *name;
    bool exists;
    struct strings settings; /* each as "key=value" */
};

/* Missing files count as empty. */
int aws_profile_load(struct aws_profile *profile, struct error *error);
void aws_profile_cleanup(struct aws_profile *profile);

/* NULL if it is unset or empty. A setting indented under `s3 =` is called "s3.NAME". */
const char *aws_profile_get(const struct aws_profile *profile, const char *key);
