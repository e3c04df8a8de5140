/* Which certificate authorities to trust. */
#pragma once

struct trust {
    const char *file, *folder; /* if both are NULL, libcurl's own choice holds */
};

/* From the variables that curl, OpenSSL and Python's libraries read, or else the system's. */
struct trust trust_find(void);
