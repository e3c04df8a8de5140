/* Where S3 is, from the environment and the AWS profile. */
#pragma once

#include <stdbool.h>

#include "common/error.h"

#define REGION_SIZE 64

/* Each string is NULL if it is not set. */
struct s3_settings {
    char *endpoint;
    char *region;
    bool region_is_from_profile;
    char *ca_file;
    enum addressing {
        ADDRESSING_AUTO,
        ADDRESSING_PATH,
        ADDRESSING_VIRTUAL,
    } addressing;
};

/* Leaves the settings zeroed on failure. */
int s3_settings_load(struct s3_settings *settings, struct error *error);
void s3_settings_cleanup(struct s3_settings *settings);

/* Whether the text is safe in a host's name and in a signature. */
bool is_region(const char *text);

/* The URL of an encoded `path` in the bucket. NULL if memory is short. */
char *s3_url(const struct s3_settings *settings, const char *bucket, const char *region,
             const char *path);
