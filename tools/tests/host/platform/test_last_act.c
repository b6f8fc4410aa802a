/* Which CPU resets the machine or switches it off. */
#include "arch/x86/platform/firmware/efi.h"
#include "arch/x86/platform/machine.h"
#include "common/console/console.h"
#include "common/port/power.h"
#include "machine/cpu.h"
#include "machine/machine.h"
#include "test.h"

#include <string.h>

static int acting_cpu = -1;

/* A reset tries this first, and the ACPI tables know no way to switch off, so both come here. */
WRAP(void, efi_reset, unsigned int kind UNUSED)
{
    acting_cpu = this_cpu()->id;
}

static void let_time_pass(void)
{
    machine.now += MILLISECONDS(1);
}

/* CPU 0 never returns once it has stopped, so it stops only when the other has done its part. */
static void stop_cpu_0_late(void)
{
    let_time_pass();
    if (machine.now < MILLISECONDS(300))
        return;
    machine.on_pause = let_time_pass;
    cpu_select(0);
    power_stop_this_cpu();
}

static void enter_cpu_2(void (*while_it_waits)(void))
{
    machine.command_line = "reboot=efi";
    machine_boot(3);
    cpu_enter(2);
    machine.on_pause = while_it_waits;
}

TEST(cpu_0_resets_the_machine_for_another)
{
    enter_cpu_2(stop_cpu_0_late);
    CHECK(PANICS(arch_reboot()));
    CHECK_EQ(acting_cpu, 0);
}

TEST(cpu_0_switches_the_machine_off_for_another)
{
    enter_cpu_2(stop_cpu_0_late);
    CHECK(PANICS(arch_power_off()));
    CHECK_EQ(acting_cpu, 0);
}

TEST(cpu_0_enters_s5_for_another)
{
    enter_cpu_2(stop_cpu_0_late);
    CHECK(PANICS(power_enter_s5(0, 0, false)) && logged("did not switch off"));
    CHECK_EQ(this_cpu()->id, 0);
}

TEST(a_stuck_cpu_0_does_not_prevent_the_reset)
{
    enter_cpu_2(let_time_pass);
    CHECK(PANICS(arch_reboot()));
    CHECK_EQ(acting_cpu, 2);
}

TEST(a_halt_releases_cpu_0_from_its_wait)
{
    enter_cpu_2(stop_cpu_0_late);
    CHECK(PANICS(arch_halt()) && strstr(panic_message, "halted"));
    CHECK(this_cpu()->id == 0 && acting_cpu == -1);
}
