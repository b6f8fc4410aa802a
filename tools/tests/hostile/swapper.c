/*
 * Uses more memory than the guest has, so that Linux writes absent PTEs all the time: those of
 * swapped pages, and those of pages without access. It exits if a page comes back wrong.
 * Usage: swapper MIB
 */
#include <err.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE          4096
#define WORDS         (PAGE / sizeof(uint64_t))
#define PAGES_AT_A_GO 256
#define PAGES_PER_MIB 256

static void protect(void *pages, int access)
{
    if (mprotect(pages, (size_t)PAGES_AT_A_GO * PAGE, access))
        err(1, "mprotect");
}

int main(int argc, char **argv)
{
    if (argc != 2)
        errx(1, "usage: swapper MIB");

    size_t count = strtoul(argv[1], NULL, 10) * PAGES_PER_MIB;
    uint64_t(*pages)[WORDS] = mmap(NULL, count * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);

    if (pages == MAP_FAILED)
        err(1, "mmap");
    for (uint64_t round = 0;; round++) {
        for (size_t first = 0; first < count; first += PAGES_AT_A_GO) {
            protect(pages[first], PROT_READ | PROT_WRITE);
            for (size_t page = first; page < first + PAGES_AT_A_GO; page++) {
                if (pages[page][0] != round * (page + 1))
                    errx(1, "page %zu is wrong in round %lu", page, round);
                pages[page][0] += page + 1;
            }
            protect(pages[first], PROT_NONE);
        }
    }
}
