/* store FILE OFFSET: maps a device's page, and writes back the word that it reads at the offset. */
#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#define PAGE_SIZE 4096

int main(int count, char **arguments)
{
    if (count != 3)
        errx(2, "usage: store FILE OFFSET");

    off_t offset = strtol(arguments[2], NULL, 0);
    char *page = mmap(NULL, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED,
                      open(arguments[1], O_RDWR | O_SYNC), offset - offset % PAGE_SIZE);

    if (page == MAP_FAILED)
        err(1, "%s", arguments[1]);

    volatile uint32_t *word = (uint32_t *)(page + offset % PAGE_SIZE);
    uint32_t value = *word;

    for (int i = 0; i < 3; i++)
        *word = value;
    return 0;
}
