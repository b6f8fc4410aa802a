/* The watchdog, on performance counters that the test plays. No emulator has any that count. */
#include "arch/x86/hw/lapic.h"
#include "arch/x86/platform/firmware/efi.h"
#include "arch/x86/platform/microcode/rendezvous.h"
#include "arch/x86/platform/watchdog/watchdog.h"
#include "common/console/console.h"
#include "common/port/power.h"
#include "machine/cpu.h"
#include "machine/machine.h"
#include "test.h"

#include <string.h>

#define STEP        MILLISECONDS(10)
#define CYCLES      (machine.tsc_hz / 100) /* in a step */
#define WIDTH       BIT(48)
#define LVT         MSR_X2APIC(LAPIC_COUNTERS)
#define COUNT_ALL   0x530000 /* enabled, in all rings, with an interrupt */
#define FIRMWARES   0x4300c0
#define STUCK_PLACE 0x1234

static bool is_intel, is_wired = true, console_is_slow, firmware_is_running;
static unsigned int counter, nmis_to_cpu_1;

WRAP(bool, console_is_waiting_for_device, void)
{
    return console_is_slow;
}

WRAP(bool, efi_call_is_running, void)
{
    return firmware_is_running;
}

WRAP(void, lapic_send_nmi, unsigned int cpu)
{
    nmis_to_cpu_1 += cpu == 1;
}

static void raise_nmi(void)
{
    static const struct cpu_regs regs = { .vector = VECTOR_NMI, .rip = STUCK_PLACE };

    handle_async_event(&regs);
}

static bool is_counting(void)
{
    if (!is_intel)
        return cpu_msr(MSR_AMD_EVENT_SELECT_0 + counter)->value == (COUNT_ALL | 0x76);
    return cpu_msr(MSR_EVENT_SELECT_0 + counter)->value == (COUNT_ALL | 0x3c) &&
           cpu_msr(MSR_COUNTERS_ENABLE)->value & BIT(counter);
}

static void count_cycles(void)
{
    uint64_t *value = &cpu_msr((is_intel ? MSR_COUNTER_0 : MSR_AMD_COUNTER_0) + counter)->value;

    if (!is_counting())
        return;
    *value = (*value + CYCLES) % WIDTH;
    if (*value >= CYCLES || !is_wired || cpu_msr(LVT)->value != DELIVER_NMI)
        return;
    if (is_intel)
        cpu_msr(LVT)->value |= LVT_MASKED;
    raise_nmi();
}

/* Once the report has begun, the NMI handler does not return, and no further NMI comes. */
static void spin_once(void)
{
    machine.now += STEP;
    if (!nmis_to_cpu_1)
        count_cycles();
}

static void boot(enum cpu_model model, const char *line)
{
    cpu_choose_model(model);
    is_intel = model != ZEN_2;
    if (is_intel)
        *cpu_leaf(0xa, 0) = (struct cpuid_leaf){ .a = 0x07300403 };
    machine.command_line = line;
    machine_boot(2);
    if (counter)
        cpu_msr(MSR_EVENT_SELECT_0)->value = FIRMWARES;
    machine.on_pause = spin_once;
    watchdog_start();
}

/* Only the CPUs in the mask take interrupts. */
static void run(nanos_t duration, unsigned long healthy)
{
    for (nanos_t end = machine.now + duration; machine.now < end;) {
        spin_once();
        for (unsigned int cpu = 0; cpu < cpu_count; cpu++) {
            cpu_select(cpu);
            if (healthy & BIT(cpu))
                cpu_step();
        }
        cpu_select(0);
    }
}

static void check_trips_after(unsigned int seconds, unsigned long healthy, const char *verdict)
{
    run(SECONDS(seconds) - MILLISECONDS(200), healthy);
    CHECK(PANICS(run(MILLISECONDS(1300), healthy)));
    CHECK(strstr(panic_message, verdict) && nmis_to_cpu_1 == 1);
}

TEST(intels_counter_finds_all_cpus_stuck_and_spares_a_healthy_host)
{
    boot(HASWELL, "watchdog");
    CHECK(logged("Watchdog: 5 s, with NMIs from a performance counter"));
    run(SECONDS(30), 3);
    CHECK(!logged("NMI before dom0"));
    check_trips_after(5, 0, "CPU 0 has taken no interrupt for 5 s");
    CHECK(logged("CPU 1 does not answer an NMI") && logged(":0000000000001234"));
}

TEST(amds_counter_does_the_same_with_another_timeout)
{
    boot(ZEN_2, "watchdog=force watchdog_timeout=1");
    run(SECONDS(10), 3);
    check_trips_after(1, 2, "CPU 0 has taken no interrupt for 1 s");
}

TEST(the_firmwares_counter_is_left_alone)
{
    counter = 1;
    boot(HASWELL, "watchdog");
    CHECK(logged("a performance counter"));
    CHECK_EQ(cpu_msr(MSR_EVENT_SELECT_0)->value, FIRMWARES);
}

TEST(without_any_source_the_other_cpus_are_still_watched)
{
    is_wired = false;
    boot(HASWELL, "watchdog");
    CHECK(logged("but not for CPU 0") && !is_counting());
    run(SECONDS(10), 3);
    check_trips_after(5, 1, "CPU 1 has taken no interrupt");
}

TEST(a_timeout_of_zero_turns_it_off)
{
    boot(HASWELL, "watchdog watchdog_timeout=0");
    CHECK(!logged("Watchdog") && !machine_option("watchdog_timeout", "5s"));
    run(SECONDS(10), 1);
}

TEST(other_nmis_are_passed_on)
{
    boot(HASWELL, "watchdog");
    raise_nmi();
    run(STEP, 3);
    CHECK(logged("NMI before dom0"));
}

TEST(a_machine_that_stood_still_is_not_stuck)
{
    boot(HASWELL, "watchdog watchdog_timeout=1");
    for (unsigned int pause = 0; pause < 10; pause++) {
        machine.now += SECONDS(60);
        run(MILLISECONDS(200), 0);
        run(MILLISECONDS(200 + 70 * pause), 3);
    }
}

TEST(waiting_for_the_console_does_not_count)
{
    boot(HASWELL, "watchdog");
    console_is_slow = true;
    run(SECONDS(100), 0);
    run(SECONDS(100), 1);
    console_is_slow = false;
    check_trips_after(5, 1, "CPU 1");
}

TEST(firmware_gets_a_minute)
{
    boot(HASWELL, "watchdog");
    firmware_is_running = true;
    run(SECONDS(60), 0);
    CHECK(PANICS(run(SECONDS(7), 0)));
}

/* Here CPU 1 never comes, so CPU 0 waits two seconds for it with interrupts off. */
TEST(a_rendezvous_may_outlast_the_shortest_timeout)
{
    boot(HASWELL, "watchdog watchdog_timeout=1");
    CHECK_EQ(rendezvous_run(NULL, NULL), -XEN_EBUSY);
    run(SECONDS(2), 3);
    check_trips_after(1, 2, "CPU 0 has taken no interrupt for 1 s");
}

TEST(the_wait_before_a_reset_stops_the_nmis)
{
    boot(HASWELL, "watchdog");
    arch_stop_other_cpus();
    run(SECONDS(10), 0);
    CHECK(!is_counting());
}
