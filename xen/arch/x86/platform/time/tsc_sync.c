/*
 * Brings a starting CPU's TSC into step. The follower asks the leader for its TSC: if they are in
 * step, each answer lies between the follower's own readings before and after. Neither side waits
 * for the other without a limit.
 */
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/time/clock.h"
#include "common/console/console.h"
#include "common/cpu.h"
#include "common/port/processor.h"

#define QUESTIONS   8
#define CORRECTIONS 4
#define PATIENCE_MS 5000

enum sync_state {
    SYNC_IDLE,
    SYNC_ASKED,
    SYNC_DONE
};

static enum sync_state state;
static uint64_t answer;

static bool wait_while(enum sync_state unwanted)
{
    uint64_t start = hw_read_tsc();

    while (LOAD_ACQUIRE(state) == unwanted) {
        if (hw_read_tsc() - start > PATIENCE_MS * platform_tsc_khz())
            return false;
        arch_spin_relax();
    }
    return true;
}

void tsc_sync_prepare(void)
{
    STORE_RELEASE(state, SYNC_IDLE);
}

void tsc_sync_lead(void)
{
    while (wait_while(SYNC_IDLE) && LOAD_ACQUIRE(state) == SYNC_ASKED) {
        WRITE_ONCE(answer, hw_read_tsc());
        STORE_RELEASE(state, SYNC_IDLE);
    }
}

/* Gives how far this CPU is behind, by the quickest answer that proves it out of step; or 0. */
static bool measure_lag(int64_t *lag)
{
    uint64_t quickest = UINT64_MAX;

    *lag = 0;
    for (unsigned int i = 0; i < QUESTIONS; i++) {
        uint64_t before = hw_read_tsc();

        STORE_RELEASE(state, SYNC_ASKED);
        if (!wait_while(SYNC_ASKED))
            return false;

        uint64_t round_trip = hw_read_tsc() - before;
        uint64_t until_answer = READ_ONCE(answer) - before;

        if (until_answer > round_trip && round_trip < quickest) {
            quickest = round_trip;
            *lag = until_answer - round_trip / 2;
        }
    }
    return true;
}

void tsc_sync_follow(void)
{
    int64_t lag, write_cost = 0;
    bool answered = measure_lag(&lag);

    for (unsigned int i = 0; i < CORRECTIONS && answered && lag; i++) {
        hw_try_write_msr(MSR_TSC, hw_read_tsc() + lag + write_cost);
        answered = measure_lag(&lag);

        /* What is left went by between reading the TSC and writing it. */
        write_cost += lag;
    }
    STORE_RELEASE(state, SYNC_DONE);

    if (!answered || lag) {
        clock_distrust_tsc();
        log_at(LOG_WARNING, "CPU %u: the TSC could not be brought into step (%ld ticks behind)",
               this_cpu()->id, lag);
    }
}
