/* Runs the one workload of the broad set that its argument names. */
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../guest/report.h"
#include "broad.h"

void give_up(const char *function, const char *file, int line)
{
    fail(function, file, line);
}

void begin(void)
{
    started = nanoseconds();
    report("begin %s", workload);
}

void end(int operations)
{
    report("end %s %d", workload, operations);
    report_elapsed();
}

static void repeat(void (*operation)(void), int count)
{
    for (int i = 0; i < count; i++)
        operation();
}

void measure_idling(void (*operation)(void), int count)
{
    repeat(operation, count / 10);
    begin();
    repeat(operation, count);
    report("end %s %d", workload, count);
}

void measure(void (*operation)(void), int count)
{
    measure_idling(operation, count);
    report_elapsed();
}

volatile char *map_pages(long pages)
{
    void *memory =
        mmap(NULL, pages * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    REQUIRE(memory != MAP_FAILED);
    return memory;
}

void unmap_pages(const volatile char *memory, long pages)
{
    REQUIRE(munmap((void *)memory, pages * PAGE_BYTES) == 0);
}

void write_to_pages(volatile char *memory, long pages, char value)
{
    for (long i = 0; i < pages; i++)
        memory[i * PAGE_BYTES] = value;
}

void require_in_pages(const volatile char *memory, long pages, char value)
{
    for (long i = 0; i < pages; i++)
        REQUIRE(memory[i * PAGE_BYTES] == value);
}

static void redirect(int from, int to)
{
    if (from < 0)
        from = open("/dev/null", O_RDWR | O_CLOEXEC);
    REQUIRE(from >= 0 && dup2(from, to) == to);
}

pid_t start_program(const char *const argv[], int input, int output)
{
    pid_t child = fork();

    REQUIRE(child >= 0);
    if (child == 0) {
        redirect(input, STDIN_FILENO);
        redirect(output, STDOUT_FILENO);
        REQUIRE(execv(argv[0], (char *const *)argv) == 0);
    }
    return child;
}

void reap(pid_t child)
{
    int status;

    REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

void stop(pid_t child)
{
    REQUIRE(child > 0 && kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
}

static const struct {
    const char *name;
    void (*run)(void);
} workloads[] = {
    { "signal", run_signal },
    { "segv", run_segv },
    { "futex", run_futex },
    { "thread", run_thread },
    { "sleep", run_sleep },
    { "pipe-8", run_pipe_8 },
    { "pipe-unmap", run_pipe_unmap },
    { "shell", run_shell },
    { "syscall-32", run_syscall_32 },
    { "int80", run_int80 },
    { "exec-32", run_exec_32 },
    { "cow", run_cow },
    { "mprotect", run_mprotect },
    { "munmap", run_munmap },
    { "madvise", run_madvise },
    { "mremap", run_mremap },
    { "file-map", run_file_map },
    { "file-write", run_file_write },
    { "tcp", run_tcp },
    { "tcp-connect", run_tcp_connect },
    { "redis", run_redis },
    { "nginx", run_nginx },
    { "sqlite", run_sqlite },
    { "balloon", run_balloon },
};

int main(int argc, char **argv)
{
    /* Linux frees much of what the last workload used only after some ticks. */
    const useconds_t settling_time = 50000;

    workload = argv[argc - 1];
    for (size_t i = 0; i < sizeof(workloads) / sizeof(workloads[0]); i++) {
        if (strcmp(workload, workloads[i].name) == 0) {
            usleep(settling_time);
            workloads[i].run();
            return 0;
        }
    }
    CHECK(!"known workload");
}
