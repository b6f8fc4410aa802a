/*
 * Keeps using and checking all that must survive a migration, and exits at the first loss.
 * Usage: churn PROGRESS DISK [ADDRESS]
 *
 * One process rewrites memory, forks, and passes pages through the disk and through one connection
 * to the echo server at ADDRESS. It counts its rounds in the file PROGRESS. Another has the last
 * vCPU to itself, so that its registers are in that vCPU, and not in memory, at a suspend.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <asm/ldt.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sched.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PAGE  4096
#define WORDS (PAGE / sizeof(uint64_t))
#define PAGES 1024

/* Few pages change in a round, so that a lost mark is not made up for by the next write. */
#define PAGES_PER_ROUND 16

#define ECHO_PORT    7
#define LDT_SELECTOR 7
#define LDT_LIMIT    0x1234

static const struct timespec pause_between_rounds = { .tv_nsec = 200000000 };

static uint64_t memory[PAGES][WORDS] __attribute__((aligned(PAGE)));
static uint64_t versions[PAGES];

static void require(int condition, const char *what)
{
    if (!condition) {
        printf("churn: %s\n", what);
        exit(1);
    }
}

static void run_on(long cpu)
{
    cpu_set_t cpus;

    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    require(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "affinity");
}

static void check_clock(void)
{
    static int64_t latest;
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);

    int64_t nanoseconds = now.tv_sec * 1000000000 + now.tv_nsec;

    require(nanoseconds >= latest, "the monotonic clock ran backwards");
    latest = nanoseconds;
}

/* Registers. */

static void sleep_with_full_registers(uint64_t seed)
{
    const uint64_t vector[4] = { seed, ~seed, seed * 3, seed * 5 };
    uint64_t vector_after[4], integer_after;
    long call = SYS_nanosleep;

    __asm__ volatile("vmovdqu %[vector], %%ymm9; fildq %[seed]; syscall;"
                     "vmovdqu %%ymm9, %[vector_after]; fistpq %[integer_after]"
                     : [vector_after] "=m"(vector_after), [integer_after] "=m"(integer_after),
                       "+a"(call)
                     : [vector] "m"(vector), [seed] "m"(seed), "D"(&pause_between_rounds), "S"(0L)
                     : "rcx", "r11", "xmm9", "st(7)", "memory");
    require(memcmp(vector, vector_after, sizeof(vector)) == 0, "a vector register changed");
    require(integer_after == seed, "an x87 register changed");
}

/* A breakpoint that belongs to a CPU stays in its debug registers, whatever process runs. */
static int count_writes(const volatile uint64_t *word, long cpu)
{
    struct perf_event_attr breakpoint = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(breakpoint),
        .bp_type = HW_BREAKPOINT_W,
        .bp_addr = (uintptr_t)word,
        .bp_len = sizeof(*word),
        .exclude_kernel = 1,
    };

    return (int)syscall(SYS_perf_event_open, &breakpoint, -1, cpu, -1, 0);
}

static void keep_registers(long cpu)
{
    static volatile uint64_t watched __attribute__((aligned(PAGE)));
    struct user_desc segment = { .limit = LDT_LIMIT, .seg_32bit = 1 };
    int counter = count_writes(&watched, cpu);

    run_on(cpu);
    require(counter >= 0, "perf_event_open");
    require(syscall(SYS_modify_ldt, 1, &segment, sizeof(segment)) == 0, "modify_ldt");
    for (uint64_t round = 1;; round++) {
        uint32_t limit = 0;
        uint64_t writes;

        sleep_with_full_registers(round);
        watched = round;
        require(read(counter, &writes, sizeof(writes)) > 0 && writes == round,
                "a breakpoint was missed");
        __asm__ volatile("lsl %1, %0" : "+r"(limit) : "r"(LDT_SELECTOR) : "cc");
        require(limit == LDT_LIMIT, "the LDT changed");
        check_clock();
    }
}

/* Memory. */

static void check(unsigned int page)
{
    require(memory[page][0] == versions[page] && memory[page][WORDS - 1] == versions[page],
            "wrong byte");
}

static void rewrite(unsigned int page)
{
    check(page);
    memory[page][0] = memory[page][WORDS - 1] = ++versions[page];
}

/* The page stays on the disk for a whole round, and comes back through a grant. */
static void pass_through_disk(int disk, unsigned int page, unsigned int next_page)
{
    memset(memory[page], 0xff, PAGE);
    require(pread(disk, memory[page], PAGE, 0) == PAGE, "disk read");
    check(page);
    require(pwrite(disk, memory[next_page], PAGE, 0) == PAGE, "disk write");
}

static void pass_through_network(int connection, unsigned int page)
{
    require(send(connection, memory[page], PAGE, 0) == PAGE, "send");
    memset(memory[page], 0xff, PAGE);

    /* A suspend may cut a read short. */
    for (ssize_t done = 0, part; done < PAGE; done += part) {
        part = recv(connection, (char *)memory[page] + done, PAGE - done, 0);
        require(part > 0, "the connection broke");
    }
}

static void check_all_in_a_child(void)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        for (unsigned int page = 0; page < PAGES; page++)
            check(page);
        _exit(0);
    }
    require(child > 0 && waitpid(child, &status, 0) == child && status == 0, "the child failed");
}

static int connect_to(const char *address)
{
    struct sockaddr_in server = { AF_INET, htons(ECHO_PORT), { inet_addr(address) }, { 0 } };
    int connection = socket(AF_INET, SOCK_STREAM, 0);

    require(connection >= 0, "socket");
    require(connect(connection, (struct sockaddr *)&server, sizeof(server)) == 0, "connect");
    return connection;
}

int main(int argc, char **argv)
{
    unsigned int next = 0, on_disk = 0;
    pid_t keeper;

    require(argc >= 3, "usage: churn PROGRESS DISK [ADDRESS]");
    keeper = fork();
    if (keeper == 0)
        keep_registers(sysconf(_SC_NPROCESSORS_ONLN) - 1);

    int progress = open(argv[1], O_WRONLY | O_CREAT, 0644);
    int disk = open(argv[2], O_RDWR | O_DIRECT);
    int connection = argv[3] ? connect_to(argv[3]) : -1;

    run_on(0);
    require(progress >= 0 && pwrite(disk, memory[on_disk], PAGE, 0) == PAGE, "open");
    for (unsigned long round = 1;; round++) {
        for (unsigned int count = 0; count < PAGES_PER_ROUND; count++) {
            next = (next + 131) % PAGES;
            rewrite(next);
        }
        pass_through_disk(disk, on_disk, next);
        on_disk = next;
        if (connection >= 0)
            pass_through_network(connection, next);
        check_all_in_a_child();
        check_clock();
        require(waitpid(keeper, NULL, WNOHANG) == 0, "the other process has ended");
        lseek(progress, 0, SEEK_SET);
        dprintf(progress, "%lu\n", round);
        nanosleep(&pause_between_rounds, NULL);
    }
}
