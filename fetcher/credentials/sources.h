/* Where each cloud's credentials are looked for, in order. */
#pragma once

#include "fetcher/credentials/credentials.h"

extern const struct credential_source aws_sources[], google_sources[], hub_sources[];
