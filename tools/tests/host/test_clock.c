/* The clocks, on a fake machine whose time moves only when a device or the TSC is read. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "arch/x86/cpu/features.h"
#include "arch/x86/hw/hw.h"
#include "arch/x86/platform/machine.h"
#include "arch/x86/platform/platform.h"
#include "arch/x86/platform/time/clock.h"
#include "arch/x86/space/hypervisor_map.h"
#include "common/cpu.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "common/port/time.h"
#include "quiet_log.h"
#include "test.h"

#include <xen/domctl.h>

#define PM_TIMER_PORT 0x608
#define HPET_PERIOD   1
#define HPET_CONFIG   4
#define HPET_COUNTER  60

struct cpu_features cpu_features;
struct acpi_info acpi;
unsigned int cpu_count = 2;
char *direct_map;

static uint64_t hz = 2893417000, nanos = SECONDS(3), stall_at = UINT64_MAX;
static int64_t tsc_skew;
static bool has_pit, pit_high_byte;
static uint16_t pit_latch;
static uint32_t hpet[256] = { [HPET_PERIOD] = 69841279 };
static uint8_t cmos[128], cmos_index;
static struct cpuid_leaf tsc_leaf;

static struct shared_info shared;
static struct vcpu vcpu = { .info = &shared.vcpu_info[0] }, *vcpus[] = { &vcpu };
static struct domain guest = { .id = 1, .vcpu_count = 1, .vcpus = vcpus, .shared = &shared };
static struct vcpu_time_info time_area;

static uint64_t ticks_at(uint64_t rate)
{
    return (__uint128_t)nanos * rate / SECONDS(1);
}

uint64_t hw_read_tsc(void)
{
    /* Reading the HPET is a plain load, which the fake cannot see. */
    if (hpet[HPET_CONFIG] & 1) {
        nanos += 500;
        hpet[HPET_COUNTER] = ticks_at(14318180);
    }
    return ticks_at(hz) + tsc_skew;
}

static void take_bus_time(void)
{
    nanos += 700;
    if (nanos > stall_at) {
        nanos += MILLISECONDS(300);
        stall_at = UINT64_MAX;
    }
}

uint32_t hw_in(uint16_t port, unsigned int bytes UNUSED)
{
    take_bus_time();
    if (port == PM_TIMER_PORT)
        return ticks_at(3579545) & 0xffffff;
    if (port == 0x71)
        return cmos[cmos_index];
    if (port != 0x40 || !has_pit)
        return 0xff;
    pit_high_byte = !pit_high_byte;
    return pit_high_byte ? pit_latch & 0xff : pit_latch >> 8;
}

void hw_out(uint16_t port, unsigned int bytes UNUSED, uint32_t value)
{
    take_bus_time();
    if (port == 0x43)
        pit_latch = -ticks_at(1193182);
    if (port == 0x70)
        cmos_index = value;
}

struct cpuid_leaf hw_cpuid(uint32_t leaf, uint32_t subleaf UNUSED)
{
    return leaf ? tsc_leaf : (struct cpuid_leaf){ .a = 0x15 };
}

bool hw_try_read_msr(uint32_t msr UNUSED, uint64_t *value UNUSED)
{
    return false;
}

bool hw_try_write_msr(uint32_t msr UNUSED, uint64_t value UNUSED)
{
    return false;
}

void hw_write_msr(uint32_t msr UNUSED, uint64_t value UNUSED)
{
}

void *map_device(paddr_t address UNUSED, size_t size UNUSED)
{
    return hpet;
}

void *page_alloc(void)
{
    return NULL;
}

void page_free(void *page UNUSED)
{
}

void spin_lock(struct spinlock *lock UNUSED)
{
}

void spin_unlock(struct spinlock *lock UNUSED)
{
}

struct cpu *this_cpu(void)
{
    return &cpus[0];
}

int copy_to_guest(gva_t to UNUSED, const void *from, size_t size)
{
    CHECK(size == sizeof(time_area.version) || time_area.version % 2);
    memcpy(&time_area, from, size);
    return 0;
}

static void start_clock(void)
{
    acpi.pm_timer = (struct acpi_register){ .space = ACPI_SPACE_PORT, .address = PM_TIMER_PORT };
    vcpu.domain = &guest;
    clock_init();
}

static void check_rate(const char *expected_source)
{
    const char *source;

    CHECK(labs((long)(tsc_find_rate(&source) - hz)) < (long)hz / 5000);
    CHECK_STR(source, expected_source);
}

/* As the ABI's header tells a guest to compute it. */
static nanos_t guest_time(const struct vcpu_time_info *record)
{
    uint64_t ticks = pvclock_guest_tsc(&guest) - record->tsc_timestamp;

    ticks = record->tsc_shift < 0 ? ticks >> -record->tsc_shift : ticks << record->tsc_shift;
    return record->system_time + ((__uint128_t)ticks * record->tsc_to_system_mul >> 32);
}

static nanos_t guest_wallclock(void)
{
    return SECONDS((uint64_t)shared.wc_sec_hi << 32 | shared.wc_sec) + shared.wc_nsec +
           guest_time(&vcpu.info->time);
}

TEST(tsc_rate_is_measured_briefly_across_a_wrap_of_the_pm_timer)
{
    acpi.pm_timer = (struct acpi_register){ .space = ACPI_SPACE_PORT, .address = PM_TIMER_PORT };
    nanos = MILLISECONDS(4684);
    check_rate("the ACPI PM timer");
    CHECK(nanos < MILLISECONDS(4684 + 100));
}

TEST(tsc_rate_survives_a_stall_that_hides_wraps_of_the_pit)
{
    has_pit = true;
    stall_at = nanos + MILLISECONDS(2);
    check_rate("the PIT");
}

TEST(tsc_rate_comes_from_the_hpet_if_the_pm_timer_is_dead)
{
    acpi.pm_timer = (struct acpi_register){ .space = ACPI_SPACE_PORT, .address = 0x408 };
    acpi.hpet = 0xfed00000;
    check_rate("the HPET");
}

TEST(tsc_rate_from_cpuid_needs_no_timer)
{
    const char *source;

    CHECK_EQ(tsc_find_rate(&source), 0);
    tsc_leaf = (struct cpuid_leaf){ .a = 2, .b = 200, .c = 24000000 };
    hz = 2400000000;
    check_rate("CPUID");
}

TEST(records_of_any_age_agree_with_the_host_to_the_nanosecond)
{
    static const uint64_t rates[] = { 100000000, 1000000000, 2000000001, 5800000000 };
    unsigned int seed = 1;

    cpu_count = 1;
    for (unsigned int i = 0; i < ARRAY_SIZE(rates); i++) {
        struct vcpu_time_info first, latest;

        hz = rates[i];
        start_clock();
        clock_make_record(&first);
        for (unsigned int step = 0; step < 1000; step++) {
            nanos += (uint64_t)rand_r(&seed) * 100000;
            CHECK(clock_make_record(&latest) > hw_read_tsc());
            CHECK_EQ(guest_time(&first), arch_now());
            CHECK_EQ(guest_time(&latest), arch_now());
        }
    }
}

TEST(time_never_runs_backwards_on_a_cpu_that_is_out_of_step)
{
    struct vcpu_time_info record;

    cpu_features.invariant_tsc = true;
    start_clock();
    clock_make_record(&record);
    CHECK_EQ(record.flags, XEN_PVCLOCK_TSC_STABLE_BIT);

    clock_distrust_tsc();
    clock_make_record(&record);
    CHECK_EQ(record.flags, 0);
    nanos += SECONDS(1);

    nanos_t seen = arch_now();

    tsc_skew = -3 * (int64_t)hz;
    CHECK_EQ(arch_now(), seen);
}

TEST(restored_guest_clock_carries_on_under_the_right_date)
{
    struct xen_domctl_tsc_info saved = { .elapsed_nsec = SECONDS(86400), .incarnation = 1 };

    start_clock();
    nanos += SECONDS(100);
    wallclock_set(SECONDS(5000000000), arch_now());
    vcpu.time_area = 0x1000;
    CHECK_EQ(pvclock_set_tsc_info(&guest, &saved), 0);
    pvclock_vcpu_loaded(&vcpu);

    nanos_t now = guest_time(&vcpu.info->time);

    CHECK(now >= SECONDS(86400) && now < SECONDS(86405));
    CHECK_EQ(deadline_from_guest(&guest, now), arch_now());
    CHECK_EQ(guest_wallclock(), SECONDS(5000000000));
    CHECK(time_area.version == 2 && guest_time(&time_area) == now);

    pvclock_get_tsc_info(&guest, &saved);
    CHECK(saved.incarnation == 2 && (nanos_t)saved.elapsed_nsec == now);
}

TEST(fresh_records_are_not_rewritten)
{
    start_clock();
    pvclock_vcpu_loaded(&vcpu);
    pvclock_vcpu_loaded(&vcpu);
    CHECK_EQ(vcpu.info->time.version, 2);
    nanos += SECONDS(5);
    pvclock_vcpu_loaded(&vcpu);
    CHECK_EQ(vcpu.info->time.version, 4);
}

/* Moves the guest to a host whose TSC runs at this rate, and says whether it is emulated there. */
static bool move_guest(uint64_t new_hz)
{
    struct xen_domctl_tsc_info saved;

    pvclock_get_tsc_info(&guest, &saved);
    hz = new_hz;
    cpu_count = 1;
    start_clock();
    CHECK_EQ(pvclock_set_tsc_info(&guest, &saved), 0);
    pvclock_vcpu_loaded(&vcpu);
    return guest.emulated_tsc_khz;
}

TEST(a_guest_keeps_the_tsc_rate_of_its_first_host)
{
    static const uint64_t rates[] = { 100000000, 2400000000, 5800000000 };
    const uint64_t first_hz = hz;
    unsigned int seed = 1;

    nanos = SECONDS(400 * 86400);
    cpu_count = 1;
    start_clock();
    for (unsigned int i = 0; i < ARRAY_SIZE(rates); i++) {
        uint64_t before = pvclock_guest_tsc(&guest);

        nanos += MILLISECONDS(1);
        CHECK(move_guest(rates[i]) && logged("RDTSC is emulated at 2893"));
        CHECK(pvclock_guest_tsc(&guest) >= before);

        before = pvclock_guest_tsc(&guest);
        nanos += SECONDS(1);
        CHECK(labs((long)(pvclock_guest_tsc(&guest) - before - first_hz)) < 1000000);

        for (unsigned int step = 0; step < 1000; step++) {
            nanos += (uint64_t)rand_r(&seed) * 10000;
            CHECK(labs(deadline_from_guest(&guest, guest_time(&vcpu.info->time)) - arch_now()) < 2);
        }
    }
    CHECK(!move_guest(first_hz + first_hz / 10000));
}

TEST(the_tsc_mode_overrides_the_rate_and_moves_with_the_guest)
{
    start_clock();
    CHECK_EQ(pvclock_set_tsc_info(&guest, &(struct xen_domctl_tsc_info){ .tsc_mode = 2 }), 0);
    CHECK(!move_guest(hz / 2) && !move_guest(hz / 2));
    CHECK_EQ(pvclock_set_tsc_info(&guest, &(struct xen_domctl_tsc_info){ .tsc_mode = 1 }), 0);
    CHECK(move_guest(hz) && move_guest(hz));
}

TEST(invalid_tsc_settings_change_nothing)
{
    start_clock();
    CHECK_EQ(pvclock_set_tsc_info(&guest, &(struct xen_domctl_tsc_info){ .tsc_mode = 3 }),
             -XEN_EINVAL);
    CHECK_EQ(
        pvclock_set_tsc_info(&guest, &(struct xen_domctl_tsc_info){ .elapsed_nsec = UINT64_MAX }),
        -XEN_EINVAL);
    CHECK(!guest.clock_origin && !guest.incarnation);
}

TEST(dates_agree_with_the_c_library)
{
    for (time_t seconds = 0; seconds < 7258118400; seconds += 1000003) {
        struct tm tm;

        gmtime_r(&seconds, &tm);

        struct date date = { tm.tm_year + 1900, tm.tm_mon + 1, tm.tm_mday,
                             tm.tm_hour,        tm.tm_min,     tm.tm_sec };

        CHECK_EQ(calendar_seconds(&date), seconds);
    }
    CHECK_EQ(calendar_seconds(&(struct date){ 2100, 2, 29, 0, 0, 0 }), -1);
    CHECK_EQ(calendar_seconds(&(struct date){ 2024, 0, 1, 0, 0, 0 }), -1);
}

TEST(battery_clock_is_read_in_bcd_with_twelve_hours)
{
    const uint8_t registers[] = { 0x59, 0, 0x30, 0, 0x92, 0, 0, 0x29, 0x02, 0x24 };

    start_clock();
    memcpy(cmos, registers, sizeof(registers));
    wallclock_init();
    CHECK_EQ(arch_wallclock(), SECONDS(1709209859)); /* 2024-02-29 12:30:59 */
}

TEST(missing_battery_clock_is_reported)
{
    start_clock();
    memset(cmos, 0xff, sizeof(cmos));
    wallclock_init();
    CHECK(logged("No battery clock"));
}
