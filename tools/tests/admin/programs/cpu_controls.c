/* Prints what a process sees of CPUID faulting, and whether its system calls end with a VERW. */
#include <asm/prctl.h>
#include <cpuid.h>
#include <signal.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../../../tlbcpu/guest/tlbcpu-query.h"

#define CALLS 100

static void print_hypervisor(void)
{
    unsigned int last, name[4] = { 0 };

    __cpuid(0x40000000, last, name[0], name[1], name[2]);
    printf("hypervisor=%s\n", (const char *)name);
}

static bool forbidden_cpuid_faults(void)
{
    int status = 0;

    if (fork() == 0) {
        if (syscall(SYS_arch_prctl, ARCH_SET_CPUID, 0) == 0)
            print_hypervisor();
        _exit(0);
    }
    wait(&status);
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV;
}

static bool system_calls_clear_buffers(void)
{
    char event[] = "verw";
    uint64_t before, after;

    tlbcpu_count(event, sizeof(event) - 1, &before);
    for (int i = 0; i < CALLS; i++)
        getppid();
    tlbcpu_count(event, sizeof(event) - 1, &after);
    return after - before >= CALLS;
}

int main(void)
{
    printf("faults=%d\nverw=%d\n", forbidden_cpuid_faults(), system_calls_clear_buffers());
    print_hypervisor();
    return 0;
}
