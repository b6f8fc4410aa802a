/* Who gets how much of which CPU, when the guests want more than there is or less. */
#include "loads.h"

#define APART    (37 * MILLISECOND) /* guests do not start in step */
#define SETTLING (SECOND / 2)
#define MEASURED (2 * SECOND)

static struct guest *start_napper(uint16_t weight, uint64_t burst, uint64_t nap)
{
    struct guest *guest = create_guest(run_and_nap);
    struct xen_domctl op = { .u.scheduler_op = { .sched_id = XEN_SCHEDULER_CREDIT2,
                                                 .cmd = XEN_DOMCTL_SCHEDOP_putinfo,
                                                 .u.credit2.weight = weight } };

    MUST(domctl(XEN_DOMCTL_scheduler_op, guest->id, &op));
    guest->mailbox->value[VALUE_BURST] = burst;
    guest->mailbox->value[VALUE_NAP] = nap;
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    sleep_for(APART);
    return guest;
}

/* Reports each guest's millionths of a CPU, as "weight-256-0", "weight-256-1" and so on. */
static void report_shares(const uint16_t *weights, unsigned int count, uint64_t burst, uint64_t nap)
{
    struct guest *guests[MAX_GUESTS];
    uint64_t began[MAX_GUESTS], had[MAX_GUESTS];

    for (unsigned int i = 0; i < count; i++)
        guests[i] = start_napper(weights[i], burst, nap);
    sleep_for(SETTLING);
    for (unsigned int i = 0; i < count; i++) {
        had[i] = first_vcpu_of(guests[i]).cpu_time;
        began[i] = now();
    }
    sleep_for(MEASURED);
    for (unsigned int i = 0; i < count; i++) {
        char name[32] = "weight-", *end = append_number(name + strlen(name), weights[i]);
        uint64_t got = first_vcpu_of(guests[i]).cpu_time - had[i];

        *end++ = '-';
        append_number(end, i);
        report("value", name, got * 1000000 / (now() - began[i]));
    }
}

TEST(equal_guests, .place = IN_DOM0)
{
    static const uint16_t weights[] = { 256, 256, 256, 256, 256, 256, 256, 256 };

    report_shares(weights, ARRAY_SIZE(weights), 500 * MICROSECOND, 100 * MICROSECOND);
    end_scene();
}

TEST(weighted_guests, .place = IN_DOM0)
{
    static const uint16_t weights[] = { 256, 256, 256, 512, 512, 512 };

    report_shares(weights, ARRAY_SIZE(weights), 400 * MICROSECOND, 40 * MICROSECOND);
    end_scene();
}

#define THREADS_PER_CORE 2 /* which the emulator numbers one after the other */
#define BUSY_GUESTS      3
#define SAMPLES          100

TEST(siblings, .place = IN_DOM0)
{
    struct guest *guests[BUSY_GUESTS];
    unsigned int apart = 0;

    for (unsigned int i = 0; i < BUSY_GUESTS; i++) {
        guests[i] = start_guest(compute_for_ever);
        sleep_for(APART);
    }
    for (unsigned int sample = 0; sample < SAMPLES; sample++) {
        uint64_t cores = 0;
        bool is_shared = false;

        sleep_for(10 * MILLISECOND);
        for (unsigned int i = 0; i < BUSY_GUESTS; i++) {
            uint64_t core = BIT(first_vcpu_of(guests[i]).cpu / THREADS_PER_CORE);

            is_shared |= cores & core;
            cores |= core;
        }
        apart += !is_shared;
    }
    for (unsigned int i = 0; i < BUSY_GUESTS; i++)
        REQUIRE(guests[i]->mailbox->value[VALUE_ROUNDS]);
    report("value", "samples", SAMPLES);
    report("value", "apart", apart);
    end_scene();
}
