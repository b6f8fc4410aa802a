/*
 * The loads of `make bench-guests` that need more than one domain or one CPU.  Each is measured
 * between two probes, under the name that it is given.
 *
 *   traffic mark LABEL                        one probe, for a stretch that a script measures
 *   traffic serve                             the other end of the network loads
 *   traffic read|write NAME COUNT KIB DEVICE  direct transfers, one at a time
 *   traffic send|receive NAME COUNT KIB HOST  a TCP stream
 *   traffic echo NAME COUNT KIB HOST          TCP round trips
 *   traffic munmap NAME COUNT KIB             while a thread runs on each other CPU
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "../../tlbcpu/guest/report.h"

#define PORT        5001
#define LARGEST     (1024 * 1024L)
#define DISK_BLOCKS 8

/* What a client asks of the server: to take so many bytes, and then to give so many. */
struct request {
    long take, give;
};

static char buffer[LARGEST] __attribute__((aligned(PAGE)));
static long size;
static int peer;

/* A fifth as many calls come first, to warm up. */
static void measure(void (*operation)(long number), long count)
{
    for (long i = 0; i < count / 5; i++)
        operation(i);
    started = nanoseconds();
    report("begin %s", workload);
    for (long i = 0; i < count; i++)
        operation(i);
    report("end %s %ld", workload, count);
    report_elapsed();
}

/* The disk.  Each block starts with its number, so `read` must follow a `write` of its size. */

static void write_block(long number)
{
    number %= DISK_BLOCKS;
    buffer[0] = (char)(number + 1);
    CHECK(pwrite(peer, buffer, size, number * size) == size);
}

static void read_block(long number)
{
    number %= DISK_BLOCKS;
    CHECK(pread(peer, buffer, size, number * size) == size && buffer[0] == number + 1);
}

static void open_disk(const char *device)
{
    CHECK((peer = open(device, O_RDWR | O_DIRECT)) >= 0);
}

/* The network. */

static void give(const void *data, long bytes, int flags)
{
    CHECK(send(peer, data, bytes, flags) == bytes);
}

static void take(long bytes)
{
    CHECK(bytes <= LARGEST && (!bytes || recv(peer, buffer, bytes, MSG_WAITALL) == bytes));
}

static void exchange(long out, long in)
{
    give(&(struct request){ out, in }, sizeof(struct request), out ? MSG_MORE : 0);
    if (out)
        give(buffer, out, 0);
    take(in);
}

/* The server's one byte says that all has arrived. */
static void send_block(long number __attribute__((unused)))
{
    exchange(size, 1);
}

static void receive_block(long number __attribute__((unused)))
{
    exchange(0, size);
}

static void echo_block(long number __attribute__((unused)))
{
    exchange(size, size);
}

static void send_without_delay(void)
{
    CHECK(setsockopt(peer, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int)) == 0);
}

static void connect_to(const char *host)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };

    CHECK(inet_aton(host, &address.sin_addr));
    CHECK((peer = socket(AF_INET, SOCK_STREAM, 0)) >= 0);
    CHECK(connect(peer, (struct sockaddr *)&address, sizeof(address)) == 0);
    send_without_delay();
}

static _Noreturn void serve(void)
{
    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(PORT) };
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    struct request request;

    CHECK(listener >= 0);
    CHECK(bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0);
    CHECK(listen(listener, 1) == 0);
    for (;;) {
        CHECK((peer = accept(listener, NULL, NULL)) >= 0);
        send_without_delay();
        while (recv(peer, &request, sizeof(request), MSG_WAITALL) == sizeof(request)) {
            take(request.take);
            CHECK(request.give <= LARGEST);
            give(buffer, request.give, 0);
        }
        close(peer);
    }
}

/* Shootdowns. */

static atomic_long running_threads;

static void pin(long cpu)
{
    cpu_set_t set;

    CPU_ZERO(&set);
    CPU_SET(cpu, &set);
    CHECK(sched_setaffinity(0, sizeof(set), &set) == 0);
}

/* PAUSE ends an emulated CPU's turn.  Work between two keeps the emulator's clock moving. */
static void *keep_running(void *cpu)
{
    pin((long)cpu);
    running_threads++;
    for (;;) {
        for (volatile int i = 0; i < 50; i++)
            continue;
        __builtin_ia32_pause();
    }
    return NULL;
}

static void start_threads(const char *target __attribute__((unused)))
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    pthread_t thread;

    CHECK(cpus > 1);
    for (long cpu = 1; cpu < cpus; cpu++)
        CHECK(pthread_create(&thread, NULL, keep_running, (void *)cpu) == 0);
    pin(0);
    while (running_threads < cpus - 1)
        sched_yield();
}

static void map_and_unmap(long number __attribute__((unused)))
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, -1, 0);

    CHECK(memory != MAP_FAILED && munmap(memory, size) == 0);
}

static const struct load {
    const char *verb;
    void (*prepare)(const char *target);
    void (*operation)(long number);
} loads[] = {
    { "write", open_disk, write_block }, { "read", open_disk, read_block },
    { "send", connect_to, send_block },  { "receive", connect_to, receive_block },
    { "echo", connect_to, echo_block },  { "munmap", start_threads, map_and_unmap },
};

int main(int argc, char **argv)
{
    workload = "traffic";
    if (argc == 3 && strcmp(argv[1], "mark") == 0) {
        report("%s", argv[2]);
        return 0;
    }
    if (argc == 2 && strcmp(argv[1], "serve") == 0)
        serve();
    for (size_t i = 0; argc >= 5 && i < sizeof(loads) / sizeof(loads[0]); i++) {
        if (strcmp(argv[1], loads[i].verb) == 0) {
            workload = argv[2];
            size = strtol(argv[4], NULL, 10) * 1024;
            CHECK(size > 0 && size <= LARGEST);
            loads[i].prepare(argv[5]);
            measure(loads[i].operation, strtol(argv[3], NULL, 10));
            return 0;
        }
    }
    fputs("traffic: see the head of traffic.c for the arguments\n", stderr);
    return 2;
}
