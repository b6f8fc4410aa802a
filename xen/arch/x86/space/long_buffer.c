/* Lends out the long buffer. */
#include "arch/x86/space/long_buffer.h"

#include "arch/x86/space/hypervisor_map.h"
#include "lib/abi.h"
#include "lib/string.h"

/* It is no lock, since a CPU that spun here could not join the rendezvous of a microcode load. */
static bool is_taken;

int long_buffer_take(size_t size, void **buffer)
{
    if (__atomic_exchange_n(&is_taken, true, __ATOMIC_ACQUIRE))
        return -XEN_ERESTART;

    *buffer = space_map_long_buffer(size);
    if (!*buffer) {
        long_buffer_release();
        return -XEN_ENOMEM;
    }
    memset(*buffer, 0, size);
    return 0;
}

void long_buffer_release(void)
{
    STORE_RELEASE(is_taken, false);
}
