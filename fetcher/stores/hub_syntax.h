/* The Hugging Face Hub's URLs and JSON. */
#pragma once

#include "fetcher/http/response.h"

#define COMMIT_SIZE 65

/* hf://[datasets/]OWNER/NAME[@REVISION][/PATH]. Starts zeroed. */
struct hub_url {
    const char *kind; /* "datasets", "spaces" or "models" */
    char *repo;       /* OWNER/NAME */
    char *revision;   /* decoded */
    const char *path; /* within the URL; empty for the repository itself */
};

int hub_url_parse(const char *url, struct hub_url *parsed, struct error *error);
void hub_url_cleanup(struct hub_url *url);

/* Reads an answer of /api/KIND/REPO/revision/REVISION. */
int hub_parse_commit(const struct response *response, char commit[COMMIT_SIZE],
                     struct error *error);

/* Reads a page of /api/KIND/REPO/tree. The next page is the query of the next link. */
int hub_parse_tree(const struct response *response, struct listing *listing, struct error *error);
