/* Finds and runs the handler of a debug key. Keys are case-sensitive. */
#include "common/console/debug_keys.h"
#include "common/console/console.h"
#include "common/port/guest_copy.h"
#include "lib/abi.h"

#include <xen/sysctl.h>

#define MAX_KEYS_PER_CALL 64

extern const struct debug_key __start_debug_keys[], __stop_debug_keys[];

static const struct debug_key *find_key(int letter)
{
    for (const struct debug_key *key = __start_debug_keys; key < __stop_debug_keys; key++) {
        if (key->letter == letter)
            return key;
    }
    return NULL;
}

static void list_keys(void)
{
    for (int letter = '!'; letter <= '~'; letter++) {
        const struct debug_key *key = find_key(letter);

        if (key)
            printk("  %c  %s", letter, key->description);
    }
}
DEBUG_KEY('h', "show the debug keys", list_keys);

void debug_key_press(char letter)
{
    const struct debug_key *key = find_key(letter);

    if (key) {
        printk("'%c' pressed -> %s", letter, key->description);
        key->handler();
    } else if (letter > ' ') {
        printk("'%c' is not a debug key; 'h' lists them", letter);
    }
}

int debug_keys_press_all(const struct xen_sysctl_debug_keys *op)
{
    char letters[MAX_KEYS_PER_CALL];

    if (op->nr_keys > MAX_KEYS_PER_CALL) {
        printk("At most %d debug keys may be sent at once", MAX_KEYS_PER_CALL);
        return -XEN_E2BIG;
    }
    if (copy_from_guest(letters, handle_gva(op->keys), op->nr_keys))
        return -XEN_EFAULT;

    for (unsigned int i = 0; i < op->nr_keys; i++)
        debug_key_press(letters[i]);
    return 0;
}
