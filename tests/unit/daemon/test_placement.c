/* Dividing workers on two sockets of four cores. CPU n + 8 is the sibling of CPU n. */
#include "common/util.h"
#include "engine/workers/placement.h"
#include "tests/unit/unit.h"

static const struct {
    uint16_t allowed, client; /* a bit for each CPU */
    bool streams_on_1;        /* as well as on 0 */
    unsigned workers, on_0;
    const char *cpus_on_0;
    bool may_borrow;
} cases[] = {
    {0xffff, 0x0f0f, false, 16, 8, "0-3,8-11", false},
    {0xffff, 0xffff, false, 16, 8, "0-3,8-11", true},
    {0xffff, 0x0f0f, false, 3, 3, "0-3", false},
    {0xffff, 0x0f0f, false, 8, 4, "0-3", true},
    {0xffff, 0x0f0f, false, 11, 7, "0-3,8-11", true},
    {0xffff, 0x0001, true, 4, 2, "0-3", false},
    {0xffff, 0x0001, false, 64, 32, "0-3,8-11", false},
    {0xf0f1, 0x0001, false, 9, 1, "0", true},
    {0x03f3, 0x0001, true, 6, 2, "0-1", false},
};

START_TEST(workers_are_divided)
{
    static struct node nodes[2] = {{.id = 0}, {.id = 1}};
    static struct topology topology = {.nodes = nodes, .node_count = 2};
    struct cpuset allowed = {0}, client = {0};
    for (unsigned cpu = 0; cpu < 16; cpu++) {
        topology.core_of[cpu] = cpu % 8;
        cpuset_add(&nodes[cpu % 8 / 4].cpus, cpu);
        if (cases[_i].allowed >> cpu & 1)
            cpuset_add(&allowed, cpu);
        if (cases[_i].client >> cpu & 1)
            cpuset_add(&client, cpu);
    }
    struct share shares[2];
    placement_divide_cpus(&topology, &allowed, shares);
    shares[0].has_streams = true;
    shares[1].has_streams = cases[_i].streams_on_1;
    placement_divide_workers(&topology, cases[_i].workers, shares);
    ck_assert_uint_eq(shares[0].workers, cases[_i].on_0);
    ck_assert_uint_eq(shares[1].workers, cases[_i].workers - cases[_i].on_0);
    struct cpuset cpus = placement_worker_cpus(&topology, shares);
    AUTO_FREE char *list = cpu_list_format(&cpus);
    ck_assert_str_eq(list, cases[_i].cpus_on_0);
    ck_assert_int_eq(placement_may_borrow(&topology, shares, nodes, &client), cases[_i].may_borrow);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, workers_are_divided, 0, ARRAY_SIZE(cases));
}
