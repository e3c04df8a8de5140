#include "supervisor/settings.h"

#include <fcntl.h>
#include <grp.h>
#include <string.h>

#include "base/log.h"
#include "common/cache_dir.h"
#include "common/cleanup.h"
#include "host/cgroup.h"
#include "store/reader.h"

static int parse_file(struct config *config, const char *path, struct error *error)
{
    AUTO_FREE char *bytes = malloc(CONFIG_MAX_SIZE + 1);
    if (!bytes)
        return fail_no_memory(error);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    size_t size = 0;
    ssize_t count = -1;
    while (fd >= 0 && (count = read(fd, bytes + size, CONFIG_MAX_SIZE + 1 - size)) > 0)
        size += (size_t)count;
    if (count < 0)
        return fail(error, EINVAL, "cannot read %s: %m", path);
    if (size > CONFIG_MAX_SIZE)
        return fail(error, EINVAL, "%s has over %d bytes", path, CONFIG_MAX_SIZE);
    return config_parse(config, bytes, size, error) < 0 ? error_prefix(error, "%s", path) : 0;
}

/* A missing group is no reason to stop: a directory server may only be late. */
static gid_t find_group(const char *name)
{
    if (!*name)
        return NO_GROUP;
    const struct group *group = getgrnam(name);
    if (group)
        return group->gr_gid;
    char *end;
    unsigned long long number = strtoull(name, &end, 10);
    if (!*end && number < NO_GROUP)
        return (gid_t)number;
    log_fault(BLAME_SYSTEM, "admin_group: there is no group called %s", name);
    return NO_GROUP;
}

static void fill_in_defaults(struct config *config)
{
    if (!*config->cache_dir && !default_cache_dir(config->cache_dir))
        *config->cache_dir = '\0';
    uint64_t memory = cgroup_usable_memory("");
    config->node[RESOURCE_MEMORY] = config->node[RESOURCE_MEMORY] ?: memory / 4 * 3;
    config->node[RESOURCE_PINNED_MEMORY] = config->node[RESOURCE_PINNED_MEMORY] ?: memory / 2;
}

int settings_load(struct settings *settings, const struct options *options, struct error *error)
{
    struct config config = config_defaults;
    if ((options->config_file && parse_file(&config, options->config_file, error) < 0) ||
        options_override(options, &config, error) < 0)
        return error->code;
    /* Refused here, since it would stop every engine. */
    const struct reader_backend *backend;
    if (*config.io && reader_choose_backend(config.io, &backend, error) < 0)
        return error->code;
    fill_in_defaults(&config);
    *settings = (struct settings){config, find_group(config.admin_group)};
    return 0;
}
