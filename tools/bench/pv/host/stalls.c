/* How long a guest or a device can keep dom0 waiting. */
#include "loads.h"

/* A guest that saves up its claim to the CPU. */

#define YIELDING  (10 * SECOND)
#define COMPUTING (3 * SECOND)

static void yield_and_then_compute(void)
{
    for (uint64_t end = now() + YIELDING; now() < end;)
        yield();
    compute_for_ever();
}

TEST(yielder, .place = IN_DOM0)
{
    struct guest *neighbour = start_guest(compute_for_ever);
    struct guest *yielder = start_guest(yield_and_then_compute);
    uint64_t longest = 0;

    /* dom0 wants a tenth of the CPU.  It waits when it wakes late, and when it is preempted. */
    for (uint64_t end = now() + YIELDING + COMPUTING; now() < end;) {
        uint64_t due = now() + 9 * MILLISECOND;

        sleep_for(9 * MILLISECOND);

        uint64_t woken = now(), preempted = compute_until(woken + MILLISECOND);

        longest = MAX(longest, MAX(woken - due, preempted));
    }
    REQUIRE(yielder->mailbox->value[VALUE_ROUNDS]);

    /* A wait is known only once it is over. */
    uint64_t rounds = neighbour->mailbox->value[VALUE_ROUNDS];

    AWAIT(neighbour->mailbox->value[VALUE_ROUNDS] > rounds);
    report("value", "dom0-wait", longest);
    report("value", "neighbour-wait", neighbour->mailbox->value[VALUE_LONGEST_WAIT]);
    end_scene();
}

/* A serial line that nobody reads. */

#define LINES 4096 /* of 64 bytes: more than the emulator's pipe and any buffer hold together */

TEST(serial_line, .place = IN_DOM0)
{
    uint64_t longest = 0;

    for (unsigned int i = 0; i < LINES; i++) {
        uint64_t began = now();

        print("dom0 goes on printing, though nobody reads the far end any more\n");

        uint64_t wait = now() - began;

        longest = MAX(longest, wait);
        sleep_for(6 * MILLISECOND); /* as long as 115,200 baud take for the line */
    }
    report("value", "dom0-wait", longest);
    end_scene();
}
