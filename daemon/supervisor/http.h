/* Serves one page to anyone, within fixed limits. A process may have one at a time. */
#pragma once

#include "base/peer.h"

struct http;

struct http_page {
    const char *path, *content_type;
    /* Called for each request. Reply with http_answer() later, not from inside this callback. */
    void (*wanted)(void *owner);
    void *owner;
    /* How long a connection may last in all. evhttp's own timeout restarts with every byte. */
    const double *seconds;
};

/* `address` is as address_kind gives it. */
int http_new(struct event_base *base, const char *address, const struct http_page *page,
             struct http **made, struct error *error);
void http_free(struct http *http);

/* Answers every waiting request: with 503 if `body` is NULL. */
void http_answer(struct http *http, const char *body, size_t size);
