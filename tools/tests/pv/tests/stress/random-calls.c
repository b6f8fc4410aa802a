/*
 * Seeded random hypercalls, with random registers and stacks, from unprivileged domains.  A domain
 * may crash or stall itself, and is then replaced.  The host, dom0 and a neighbour must notice
 * nothing.
 */
#include "test.h"
#include "random-calls.h"
#include "../snippets.h"

#define STALL_TIME   (30 * MILLISECOND)
#define VICTIM_PAGES 16
#define BUFFER_WORDS 12
#define HYPERCALLS   44
#define CANARY       0xca9a21ca9a21ca9a

enum {
    RAX,
    RSP = 4,
    RSI = 6,
    RDI
};

struct fuzzer {
    uint64_t state;
    uint64_t *buffers; /* One page.  Requests are built here, and results land here. */
};

/* Pages that the calls may turn into anything.  The rest of the domain is rarely named. */
static void *victims[VICTIM_PAGES];
static struct fuzzer fuzzers[2];

/* SplitMix64 */
static uint64_t random_word(struct fuzzer *fuzzer)
{
    uint64_t z = fuzzer->state += 0x9e3779b97f4a7c15;

    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

static uint64_t below(struct fuzzer *fuzzer, uint64_t limit)
{
    return random_word(fuzzer) % limit;
}

static uint64_t random_frame(struct fuzzer *fuzzer)
{
    switch (below(fuzzer, 16)) {
    case 0:
        return mailbox->value[below(fuzzer, 2) ? DOM0_FRAME : NEIGHBOURS_FRAME];
    case 1:
        return below(fuzzer, BIT(17));
    default:
        return mfn_of(victims[below(fuzzer, VICTIM_PAGES)]);
    }
}

static uint64_t random_domain(struct fuzzer *fuzzer)
{
    const uint64_t ids[] = { DOMID_SELF, DOMID_SELF, DOMID_SELF, mailbox->value[OWN_ID],
                             0,          DOMID_IO,   DOMID_XEN };

    return ids[below(fuzzer, ARRAY_SIZE(ids))];
}

static uint64_t random_buffer(struct fuzzer *fuzzer)
{
    return (uint64_t)&fuzzer->buffers[below(fuzzer, 4) ? 0 : below(fuzzer, BUFFER_WORDS)];
}

static uint64_t random_address(struct fuzzer *fuzzer)
{
    const uint64_t edges[] = { 0, NON_CANONICAL,
                               HYPERVISOR_VIRT_START + below(fuzzer, 17) * BIT(39), UNMAPPED };

    return edges[below(fuzzer, ARRAY_SIZE(edges))] + (below(fuzzer, 32) - 16) * 8;
}

/* Wholly random words would fail the first check of every call, so most values mean something. */
static uint64_t random_value(struct fuzzer *fuzzer)
{
    static const uint64_t rights[] = { 0, PTE_P, PTE_DATA, PTE_TABLE };

    switch (below(fuzzer, 16)) {
    case 0:
        return random_word(fuzzer);
    case 1:
        return BIT(below(fuzzer, 64)) - below(fuzzer, 2);
    case 2:
        return random_address(fuzzer);
    case 3:
        return SCRATCH(below(fuzzer, 8));
    case 4:
        return random_domain(fuzzer) << 16 * below(fuzzer, 2) | below(fuzzer, 4) << 32;
    case 5:
        return random_domain(fuzzer);
    case 6:
    case 7:
        return random_frame(fuzzer);
    case 8:
        return random_frame(fuzzer) << PAGE_SHIFT | rights[below(fuzzer, ARRAY_SIZE(rights))];
    case 9:
        return random_frame(fuzzer) << PAGE_SHIFT | PTE_P | BIT(below(fuzzer, 64));
    case 10:
        return below(fuzzer, 32) << 32 | below(fuzzer, 32);
    case 11:
    case 12:
        return random_buffer(fuzzer);
    case 13:
        return below(fuzzer, 32);
    default:
        return below(fuzzer, 4);
    }
}

/* Most hypercalls take a command and a pointer, or a pointer, a count, a pointer and a domain. */
static void shape_arguments(struct fuzzer *fuzzer, uint64_t *registers)
{
    enum {
        RDX = 2,
        R10 = 10
    };

    switch (below(fuzzer, 4)) {
    case 0:
        registers[RDI] = below(fuzzer, 30);
        registers[RSI] = random_buffer(fuzzer);
        registers[RDX] = below(fuzzer, 3);
        break;
    case 1:
        registers[RDI] = random_buffer(fuzzer);
        registers[RSI] = 1 + below(fuzzer, 3);
        registers[RDX] = 0;
        registers[R10] = DOMID_SELF;
        fuzzer->buffers[0] =
            below(fuzzer, 2) ? below(fuzzer, 20) : random_frame(fuzzer) << PAGE_SHIFT;
        break;
    case 2:
        registers[RDI] = below(fuzzer, 14);
        registers[RSI] = below(fuzzer, 2);
        registers[RDX] = random_buffer(fuzzer);
        break;
    default:
        break;
    }
}

/* These calls end a life at once, so they are made more rarely than the rest. */
static bool stops_the_caller(const uint64_t *registers)
{
    uint32_t command = registers[RDI];

    switch (registers[RAX]) {
    case __HYPERVISOR_iret:
        return true;
    case __HYPERVISOR_sched_op:
    case __HYPERVISOR_sched_op_compat:
        return command != SCHEDOP_yield;
    case __HYPERVISOR_vcpu_op:
        return command == VCPUOP_down || command == VCPUOP_send_nmi;
    default:
        return false;
    }
}

static void random_hypercall(struct fuzzer *fuzzer)
{
    uint64_t registers[16];

    for (unsigned int i = 0; i < BUFFER_WORDS; i++)
        fuzzer->buffers[i] = random_value(fuzzer);
    do {
        for (unsigned int i = 0; i < ARRAY_SIZE(registers); i++)
            registers[i] = random_value(fuzzer);
        if (below(fuzzer, 64))
            registers[RAX] = below(fuzzer, HYPERCALLS);
        shape_arguments(fuzzer, registers);
    } while (stops_the_caller(registers) && below(fuzzer, 256));
    mask_events();
    call_with_registers(registers);
}

/* A return to user mode with a damaged frame, after a repair of the ways back. */
static void random_iret(struct fuzzer *fuzzer)
{
    struct iret_context frame = user_frame(below(fuzzer, 2) ? do_syscall : do_ud2);
    uint64_t *words = (uint64_t *)&frame;

    words[below(fuzzer, sizeof(frame) / sizeof(*words))] ^= random_value(fuzzer);
    traps_reset();
    mmuext(MMUEXT_NEW_USER_BASEPTR, mfn_of(user_l4), 0);
    run_frame(frame);
}

static void make_calls(void)
{
    unsigned int vcpu = this_cpu() - cpus;
    struct fuzzer *fuzzer = &fuzzers[vcpu];

    for (unsigned int call = 0; call < CALLS_PER_LIFE; call++) {
        mailbox->value[vcpu]++;
        if (vcpu == 0 && !below(fuzzer, 100))
            random_iret(fuzzer);
        else
            random_hypercall(fuzzer);
    }
}

/* Grants some victims to this domain, so that random references find something. */
static void grant_victims(void)
{
    xen_pfn_t frame;
    struct gnttab_setup_table setup = { .dom = DOMID_SELF, .nr_frames = 1, .frame_list.p = &frame };
    struct grant_entry_v1 *table = (struct grant_entry_v1 *)SCRATCH(100);

    MUST(HYPERCALL(grant_table_op, GNTTABOP_setup_table, &setup, 1));
    map(SCRATCH(100), frame << PAGE_SHIFT | PTE_DATA);
    for (unsigned int i = 0; i < VICTIM_PAGES; i++)
        table[i] = (struct grant_entry_v1){ GTF_permit_access, mailbox->value[OWN_ID],
                                            mfn_of(victims[i]) };
}

static void live_at_random(void)
{
    uint64_t seed = mailbox->value[SEED];

    for (unsigned int i = 0; i < VICTIM_PAGES; i++) {
        victims[i] = alloc_page();
        map((uint64_t)victims[i], i % 4 ? 0 : pte_of(victims[i], PTE_DATA));
    }
    grant_victims();
    for (unsigned int i = 0; i < ARRAY_SIZE(fuzzers); i++)
        fuzzers[i] = (struct fuzzer){ .state = seed * 2 + i, .buffers = alloc_page() };
    /* Two vCPUs find races, but only a life with one can be replayed exactly. */
    if (seed % 4 == 3)
        start_second_vcpu(make_calls);
    make_calls();
}

static uint64_t run_one_life(uint64_t seed, const void *canary_page, const struct guest *neighbour)
{
    struct guest *guest = create_guest(live_at_random);
    uint64_t calls = 0;

    guest->mailbox->value[SEED] = seed;
    guest->mailbox->value[DOM0_FRAME] = mfn_of(canary_page);
    guest->mailbox->value[NEIGHBOURS_FRAME] = neighbour->mailbox->value[NEIGHBOURS_FRAME];
    guest->mailbox->value[OWN_ID] = guest->id;
    control_guest(guest, XEN_DOMCTL_unpausedomain);
    AWAIT(guest->mailbox->value[0] || guest_info(guest).flags & XEN_DOMINF_shutdown);

    for (uint64_t progress = now(); now() - progress < STALL_TIME; sleep_for(MILLISECOND)) {
        bool stopped = guest_info(guest).flags & XEN_DOMINF_shutdown;

        if (calls_made(guest->mailbox) > calls) {
            calls = calls_made(guest->mailbox);
            progress = now();
        }
        if (stopped)
            break;
    }
    /* Whatever the domain thinks of its own health is of no interest. */
    guest->mailbox->log_length = 0;
    destroy_guest(guest);
    return calls;
}

static uint64_t *new_canary(void)
{
    uint64_t *canary = alloc_page();

    for (unsigned int i = 0; i < TABLE_ENTRIES; i++)
        canary[i] = CANARY;
    return canary;
}

static void require_intact(const uint64_t *canary)
{
    for (unsigned int i = 0; i < TABLE_ENTRIES; i++)
        REQUIRE_EQ(canary[i], CANARY);
}

/* Needs its memory, its page tables, its user mode and its timer. */
static void work_next_door(void)
{
    const uint64_t *canary = new_canary();

    mailbox->value[NEIGHBOURS_FRAME] = mfn_of(canary);
    for (;; mailbox->step++) {
        map(SCRATCH(0), pte_of(canary, PTE_DATA | PTE_U));
        REQUIRE_EQ(user_result(peek, SCRATCH(0)), CANARY);
        require_intact(canary);
        sleep_for(5 * MILLISECOND);
    }
}

static void await_work(const struct guest *neighbour)
{
    uint64_t step = neighbour->mailbox->step;

    AWAIT((sleep_for(MILLISECOND), neighbour->mailbox->step > step));
}

TEST(random_hypercalls_harm_only_the_caller, .rows = "B6 P2 P5", .place = IN_DOM0,
     .xenolith_only = HOSTILE)
{
    const struct guest *neighbour = start_guest(work_next_door);

    await_work(neighbour);

    uint64_t *canary = new_canary(), before = settled_free_pages(), calls = 0, lives = 0;

    while (calls < options.calls) {
        print("pv: # life %ld, after %ld calls\n", lives, calls);
        calls += run_one_life(options.seed << 32 | lives++, canary, neighbour);
        REQUIRE(lives < 10 + calls / 20);
        REQUIRE_EQ(settled_free_pages(), before);
        require_intact(canary);
        await_work(neighbour);
    }
    /* A reference that a dead domain had left on this frame would stop it from changing type. */
    memset(canary, 0, PAGE_SIZE);
    make_readonly(canary);
    EXPECT_EQ(pin(canary, 1), 0);
}
