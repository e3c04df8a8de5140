#include "fetcher/http/trust.h"

#include <unistd.h>

#include "common/util.h"
#include "fetcher/parse.h"

/* A wheel's libcurl knows only the path of the distribution that built it. */
static const char *system_bundle(void)
{
    static const char *const bundles[] = {
        "/etc/ssl/certs/ca-certificates.crt",
        "/etc/pki/tls/certs/ca-bundle.crt",
        "/etc/ssl/ca-bundle.pem",
        "/etc/ssl/cert.pem",
    };
    for (size_t i = 0; i < ARRAY_SIZE(bundles); i++)
        if (access(bundles[i], R_OK) == 0)
            return bundles[i];
    return NULL;
}

struct trust trust_find(void)
{
    const char *chosen =
        variable("REQUESTS_CA_BUNDLE") ?: variable("CURL_CA_BUNDLE") ?: variable("SSL_CERT_FILE");
    return (struct trust){.file = chosen ?: system_bundle(), .folder = variable("SSL_CERT_DIR")};
}
