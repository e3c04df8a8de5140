#include "engine/sandbox/confine.h"

#include <grp.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/log.h"
#include "engine/sandbox/syscall_filter.h"
#include "engine/sandbox/tenant_cache.h"
#include "host/cgroup.h"

/* Root's trainer reads anyone's files, and a daemon that it started for itself must too. */
#define PRIVATE_CAPABILITIES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

static int take_credentials(const Wire__Credentials *wanted, struct error *error)
{
    if (setgroups(wanted->n_groups, wanted->groups) < 0 ||
        setresgid(wanted->gid, wanted->gid, wanted->gid) < 0 ||
        setresuid(wanted->uid, wanted->uid, wanted->uid) < 0)
        return fail(error, EPERM,
                    "the engine cannot become uid %u, gid %u: %m (feedd needs CAP_SETUID and "
                    "CAP_SETGID)",
                    wanted->uid, wanted->gid);
    return 0;
}

/* Needs CAP_SETPCAP. If it fails, no_new_privs still keeps the set from being used. */
static void empty_bounding_set(void)
{
    for (int capability = 0; prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0; capability++)
        continue;
}

/* A change of uid drops them too, but a root tenant's uid does not change. */
static int drop_capabilities(uint32_t kept, struct error *error)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct had[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, had);
    kept &= had[0].effective;
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {.effective = kept, .permitted = kept}};
    if (syscall(SYS_capset, &header, sets) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail(error, EPERM, "the engine cannot give up its privileges: %m");
    return 0;
}

/* Resets a negative oom_score_adj, which is meant to protect the supervisor alone. */
static void unshield(void)
{
    AUTO(file) FILE *adjustment = fopen("/proc/self/oom_score_adj", "r+e");
    if (adjustment && fgetc(adjustment) == '-' && fseek(adjustment, 0, SEEK_SET) == 0)
        fputs("0", adjustment);
}

static int become_tenant(const Wire__EngineSetup *setup, struct error *error)
{
    if (*setup->cgroup && cgroup_write(setup->cgroup, "cgroup.procs", "0", error) < 0)
        return error->code;
    if (setup->guest) {
        unshield();
        setsid(); /* away from root's terminal */
    }
    empty_bounding_set();
    if ((setup->credentials && take_credentials(setup->credentials, error) < 0) ||
        drop_capabilities(setup->private_daemon ? PRIVATE_CAPABILITIES : 0, error) < 0)
        return error->code;
    /* Otherwise another tenant with the same uid could ptrace it, and use its groups and root. */
    if (setup->guest && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail(error, EPERM, "the engine cannot forbid tracing: %m");
    return 0;
}

static int filter_system_calls(const Wire__EngineSetup *setup, struct error *error)
{
    if (!setup->seccomp || syscall_filter_install(error) == 0)
        return 0;
    if (setup->guest)
        return error_prefix(error,
                            "the engine must be confined, unless feedd is set to seccomp = no");
    /* This engine has only its starter's rights, and that user may be unable to configure it. */
    log_fault(BLAME_SYSTEM, "going on without seccomp: %s", error->text);
    return 0;
}

int confine(const Wire__EngineSetup *setup, int root_fd, const char **cache_dir,
            struct error *error)
{
    bool has_cache = *setup->cache_dir, has_own_folder = has_cache && *setup->cache_name;
    struct error cache_error;
    AUTO_CLOSE int folder_fd =
        has_own_folder ? tenant_cache_prepare(setup, root_fd, &cache_error) : -1;
    if (become_tenant(setup, error) < 0)
        return error->code;
    *cache_dir = has_cache ? setup->cache_dir : NULL;
    if (has_own_folder) {
        *cache_dir = folder_fd < 0 ? NULL : tenant_cache_enter(folder_fd, &cache_error);
        if (!*cache_dir)
            log_fault(BLAME_SYSTEM, "going on without a cache: %s", cache_error.text);
    }
    return filter_system_calls(setup, error);
}
