/* Each store, as the steps of its requests. */
#pragma once

#include "fetcher/http/request.h"

extern const struct request_ops s3_store, gcs_store, hub_store, web_store;
