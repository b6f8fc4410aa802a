/*
 * Keeps rewriting and checking memory, across forks and through a disk. It counts its rounds in the
 * file named first, uses the disk named second, and exits at the first wrong byte.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PAGE  4096
#define WORDS (PAGE / sizeof(uint64_t))
#define PAGES 2048

/* Few pages change in a round, so that a lost write is not hidden by the next one. */
#define PAGES_PER_ROUND 16

static uint64_t memory[PAGES][WORDS] __attribute__((aligned(PAGE)));
static uint64_t versions[PAGES];

static void require(int condition, const char *what)
{
    if (!condition) {
        printf("churn: %s\n", what);
        exit(1);
    }
}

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

/* The backend writes the page, through a grant. */
static void reload_from_disk(int disk, unsigned int page)
{
    require(pwrite(disk, memory[page], PAGE, 0) == PAGE, "disk write");
    memset(memory[page], 0xff, PAGE);
    require(pread(disk, memory[page], PAGE, 0) == PAGE, "disk read");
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

int main(int argc, char **argv)
{
    int progress, disk;
    unsigned int next = 0;

    require(argc == 3, "usage: churn PROGRESS DISK");
    progress = open(argv[1], O_WRONLY | O_CREAT, 0644);
    disk = open(argv[2], O_RDWR | O_DIRECT);
    require(progress >= 0 && disk >= 0, "open");

    for (unsigned long round = 1;; round++) {
        for (unsigned int count = 0; count < PAGES_PER_ROUND; count++) {
            next = (next + 131) % PAGES;
            rewrite(next);
        }
        reload_from_disk(disk, next);
        check_all_in_a_child();
        lseek(progress, 0, SEEK_SET);
        dprintf(progress, "%lu\n", round);
        usleep(100000);
    }
}
