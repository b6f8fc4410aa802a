/* A panic may have stopped the CPU that holds this lock, and must print all the same. */
#include "common/console/console_lock.h"

#include "common/lock.h"

static struct spinlock lock = SPINLOCK_INIT(LOCK_CONSOLE, 0);
static bool is_broken;

void lock_console(void)
{
    if (!READ_ONCE(is_broken))
        spin_lock(&lock);
}

void unlock_console(void)
{
    if (!READ_ONCE(is_broken))
        spin_unlock(&lock);
}

void break_console_lock(void)
{
    WRITE_ONCE(is_broken, true);
}
