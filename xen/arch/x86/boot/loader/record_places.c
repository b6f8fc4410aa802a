/*
 * Where the crash record lies. The next boot must find the same places from the memory map alone,
 * and nothing that runs in between should write there. Firmware and GRUB take RAM from the bottom
 * and from the top of the first 4 GiB, so the places are in the middle. They are reckoned from a
 * power of two, which stays the same when the firmware keeps a little more or less for itself.
 */
#include "arch/x86/boot/loader/record_places.h"

/* A smaller host needs its RAM in one piece, to unpack dom0. */
#define LEAST_RAM MIB(128)

unsigned int record_places_choose(const struct frame_range *ram, unsigned int ranges,
                                  paddr_t places[CRASH_RECORD_COPIES])
{
    paddr_t top = 0;

    for (unsigned int i = 0; i < ranges && mfn_to_paddr(ram[i].first) < GIB(4); i++)
        top = MIN(mfn_to_paddr(ram[i].end), GIB(4) - 1);
    if (top < LEAST_RAM)
        return 0;

    paddr_t quarter = BIT(63 - __builtin_clzl(top)) / 4;

    places[0] = 2 * quarter - CRASH_RECORD_SIZE;
    places[1] = 3 * quarter - CRASH_RECORD_SIZE;
    return CRASH_RECORD_COPIES;
}
