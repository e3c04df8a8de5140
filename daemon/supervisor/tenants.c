#include "supervisor/tenants.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/control.h"
#include "base/log.h"
#include "common/awake.h"

#define STOP_TIMEOUT_NS (2 * NS_PER_S * ENGINE_EXIT_SECONDS)

static struct tenant *find_running(const struct tenants *tenants, const struct identity *identity)
{
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        if (tenant->engine && !tenant->is_trial && identity_same(&tenant->identity, identity))
            break;
    }
    return tenant;
}

static void retire_idle(struct tenants *tenants, uid_t uid)
{
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        if (tenant_is_idle(tenant) && (uid == WHOLE_NODE || tenant->identity.uid == uid))
            tenant_retire(tenant);
    }
}

/* At the limit on engines, retires idle ones so that a new one can start. */
static void make_room(struct tenants *tenants, uid_t uid)
{
    const struct budgets *budgets = &tenants->tenancy.budgets;
    if (budgets_used(budgets, uid, RESOURCE_ENGINES) >=
        budgets_limit(budgets, uid, RESOURCE_ENGINES))
        retire_idle(tenants, uid);
}

static int start_tenant(struct tenants *tenants, const struct identity *identity,
                        const struct caller *client, struct tenant **started, struct error *error)
{
    make_room(tenants, identity->uid);
    make_room(tenants, WHOLE_NODE);
    struct tenant *tenant = malloc(sizeof(*tenant));
    if (!tenant)
        return fail_no_memory(error);
    *tenant = (struct tenant){&tenants->tenancy, .is_trial = client->wants_trial};
    if (identity_copy(&tenant->identity, identity, error) < 0 ||
        tenant_start(tenant, client->root_fd, error) < 0) {
        tenant_free(tenant);
        return error->code;
    }
    TAILQ_INSERT_TAIL(&tenants->list, tenant, link);
    *started = tenant;
    return 0;
}

int tenants_adopt(struct tenants *tenants, const struct caller *client, struct error *error)
{
    node_alerts_start(&tenants->node_alerts, &tenants->tenancy);
    struct identity identity;
    if (access_choose_tenant(tenants->tenancy.access, &client->identity, &identity, error) < 0)
        return error->code;
    struct tenant *tenant = client->wants_trial ? NULL : find_running(tenants, &identity);
    int result = tenant ? tenant_adopt(tenant, client->fd, error) : -EPIPE;
    /* -EPIPE also means that the engine has just died, so start a new one for this client. */
    if (result == -EPIPE &&
        (result = start_tenant(tenants, &identity, client, &tenant, error)) == 0)
        result = tenant_adopt(tenant, client->fd, error);
    return result;
}

static void describe_end(const struct tenant *tenant, int status, char *text, size_t size)
{
    if (*tenant->killed_because)
        snprintf(text, size, "engine %d was killed: %s", tenant->pid, tenant->killed_because);
    else if (WIFSIGNALED(status))
        snprintf(text, size, "engine %d was ended by signal %d (%s)", tenant->pid, WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    else
        snprintf(text, size, "engine %d exited with status %d", tenant->pid, WEXITSTATUS(status));
}

static void record_failure(struct tenants *tenants, const struct tenant *tenant, int status)
{
    struct failure failure = {tenant->identity.uid, tenant->identity.root, .time_ns = now_ns()};
    describe_end(tenant, status, failure.text, sizeof(failure.text));
    if (tenant->is_trial) {
        log_fault(BLAME_DATA, "uid %u: trying suspect samples, %s", failure.uid, failure.text);
        return;
    }
    log_fault(BLAME_FEEDD, "uid %u: %s", failure.uid, failure.text);
    tenants->failures[tenants->failure_count++ % REMEMBERED_FAILURES] = failure;
}

static void remove_tenant(struct tenants *tenants, struct tenant *tenant)
{
    uid_t uid = tenant->identity.uid;
    TAILQ_REMOVE(&tenants->list, tenant, link);
    tenant_free(tenant);
    /* An engine that has only just started is not in its cgroup yet. */
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        if (tenant->identity.uid == uid)
            return;
    }
    delegation_prune(&tenants->tenancy.delegation, uid);
}

static void handle_exit(struct tenants *tenants, struct tenant *tenant, int status)
{
    /* A service manager sends its SIGTERM to every process. */
    bool ended_well = status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    if (!tenant->was_retired || !ended_well)
        record_failure(tenants, tenant, status);
    /* The number is free for reuse now, and must not be signalled. */
    tenant->pid = 0;
    remove_tenant(tenants, tenant);
}

void tenants_reap(struct tenants *tenants)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct tenant *tenant = TAILQ_FIRST(&tenants->list);
        while (tenant && tenant->pid != pid)
            tenant = TAILQ_NEXT(tenant, link);
        /* As a container's first process we inherit children that are no engines. */
        if (tenant)
            handle_exit(tenants, tenant, status);
    }
}

void tenants_apply_settings(struct tenants *tenants)
{
    const struct tenancy *tenancy = &tenants->tenancy;
    retire_idle(tenants, WHOLE_NODE);
    const struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link) {
        struct error error;
        if (delegation_provide(&tenancy->delegation, tenant->identity.uid,
                               tenancy->access->settings->config.engine_memory, NULL, &error) < 0)
            log_fault(BLAME_SYSTEM, "%s", error.text);
    }
}

void tenants_stop(struct tenants *tenants)
{
    node_alerts_cleanup(&tenants->node_alerts);
    struct tenant *tenant;
    TAILQ_FOREACH (tenant, &tenants->list, link)
        tenant_retire(tenant);
    uint64_t deadline = awake_ns() + STOP_TIMEOUT_NS;
    for (; !TAILQ_EMPTY(&tenants->list) && awake_ns() < deadline; usleep(2000))
        tenants_reap(tenants);
    while (!TAILQ_EMPTY(&tenants->list))
        remove_tenant(tenants, TAILQ_FIRST(&tenants->list));
}
