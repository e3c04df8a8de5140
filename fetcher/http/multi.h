/* libcurl's one multi handle, driven by libevent. */
#pragma once

#include <curl/curl.h>
#include <event2/event.h>
#include <stdbool.h>

#include "common/error.h"

/* `on_done` is called outside libcurl's callbacks, so it may add and remove handles. */
int multi_init(struct event_base *base, void (*on_done)(CURL *easy, CURLcode code),
               struct error *error);

/* False if memory is short. */
bool multi_add(CURL *easy);
void multi_remove(CURL *easy);
