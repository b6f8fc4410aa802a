/* Turns an input's bytes into choices. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>
#include "common/cpu.h"

static const uint8_t *next_byte, *end_of_input;

void fuzz_input(const uint8_t *bytes, size_t size)
{
    next_byte = bytes;
    end_of_input = bytes + size;
    fuzz_run();
}

void fuzz_seeded(unsigned int rounds, size_t input_size)
{
    uint8_t *input = malloc(input_size);

    for (unsigned int seed = 0; seed < rounds; seed++) {
        unsigned short state[3] = { seed, seed, seed };

        for (size_t i = 0; i < input_size; i++)
            input[i] = nrand48(state) >> 16;
        fuzz_input(input, input_size);
    }
    free(input);
}

bool more_choices(void)
{
    return next_byte < end_of_input;
}

unsigned int choose(unsigned int count)
{
    return more_choices() ? *next_byte++ % count : 0;
}

bool rarely(void)
{
    return choose(16) == 15;
}

void choose_bytes(void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = choose(256);
}

uint64_t choose_number(void)
{
    uint64_t number;

    switch (choose(4)) {
    case 0:
        return choose(4);
    case 1:
        return choose(256);
    case 2:
        number = BIT(choose(64)) << 1;
        return number + choose(16) - 8;
    default:
        choose_bytes(&number, sizeof(number));
        return number;
    }
}

void damage(void *bytes, size_t size)
{
    for (unsigned int places = choose(4); places && size; places--) {
        size_t width = BIT(choose(4)), high = choose(256);
        size_t at = ALIGN_DOWN((high << 8 | choose(256)) % size, width);
        uint64_t value = choose_number();

        memcpy((char *)bytes + at, &value, MIN(width, size - at));
    }
}

/* For the programs that do not link the real records. */
__attribute__((weak)) struct cpu cpus[MAX_CPUS];

static __attribute__((constructor)) void number_cpus(void)
{
    for (unsigned int cpu = 0; cpu < MAX_CPUS; cpu++)
        cpus[cpu].id = cpu;
}
