/*
 * The fake machine. Every host test links the real hypervisor, and this folder stands in for what
 * a process cannot have: privileged instructions, devices, the switcher's assembly and the
 * hypervisor's own address space.
 *
 * The CPUs take turns in one thread, and time moves only when a test says so. Guests run no
 * instructions: the test plays their part (guest.h). Between its calls of the machine the test is
 * inside the hypervisor on one CPU, and may call any function there.
 */
#pragma once

#include "common/mem/heap.h"

#include <setjmp.h>

/* Frame numbers. RAM runs from the image to the end, but for a hole, and ends with the M2P. */
#define IMAGE_FRAME          256
#define FIRST_FREE_FRAME     257
#define FIRST_DEVICE_FRAME   1280
#define END_OF_DEVICE_FRAMES 1296
#define M2P_FRAMES           512

struct machine {
    /* Set these before the boot. */
    const char *command_line;
    unsigned long frames; /* a multiple of M2P_FRAMES */
    unsigned int threads_per_core;
    bool has_ioapic;

    /* The rest may change at any time. */
    nanos_t now;      /* since power-on. The boot takes no time, so it equals arch_now() */
    nanos_t bus_time; /* that an access to a port takes */
    uint64_t tsc_hz;
    int work_budget; /* of each hypercall, and of each cpu_enter() */

    /*
     * Lets a hypercall's arguments be the test's own variables: copy_from_guest() and
     * copy_to_guest() then take addresses from 4 GiB up to 2^47 for pointers. Other addresses still
     * go through the guest's tables. Leave it off where a guest makes up addresses.
     */
    bool shares_test_memory;

    /* If set, this hears of each copy_to_guest() before it happens. */
    void (*on_copy_to_guest)(gva_t to, size_t size);

    long allocations_left; /* of objects and frames, before one fails; negative for none */
    long objects;          /* allocated since the boot, and not freed */

    /* If set, this is all that a spinning CPU does. For a test that interleaves the CPUs itself. */
    void (*on_pause)(void);
};

extern struct machine machine;

/* Starts the hypervisor on this many CPUs. There is no domain yet, not even dom0. */
void machine_boot(unsigned int cpu_total);

/* For a test of the heap itself: RAM full of ones, and a frame table in which nothing is RAM yet.
 */
void machine_plug_in_ram(void);

/* Gives a value to one boot option's parser, and returns whether it was accepted. */
bool machine_option(const char *name, const char *value);

/*
 * Lets every CPU take its interrupts, schedule and idle, until the time has passed and none has
 * anything left to do. The test is then inside the hypervisor on CPU 0.
 */
void machine_run(nanos_t duration);

/*
 * Runs `body` on each CPU at once, each in a thread, starting inside the hypervisor. A body calls
 * cpu_step() to take interrupts.
 */
void machine_run_in_threads(void (*body)(unsigned int cpu));

/* The log: all lines since the last log_forget(), as filtered and stamped by the hypervisor. */
const char *log_text(void);
bool logged(const char *words);
void log_forget(void);

/*
 * A panic, reset or halt fails the test, unless it happens in the statement given to PANICS().
 * That is then true, and panic_message says why. Locks that the statement took stay taken.
 */
extern char panic_message[512];
extern jmp_buf *panic_landing;

#define PANICS(statement)                                                                          \
    ({                                                                                             \
        jmp_buf landing;                                                                           \
        volatile bool panicked = true;                                                             \
        panic_landing = &landing;                                                                  \
        if (!setjmp(landing)) {                                                                    \
            statement;                                                                             \
            panicked = false;                                                                      \
        }                                                                                          \
        panic_landing = NULL;                                                                      \
        panicked;                                                                                  \
    })
