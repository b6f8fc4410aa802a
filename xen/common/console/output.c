/*
 * Where output goes. The ring keeps the log for `xl dmesg`. The stream holds the log and dom0's
 * output in their true order: the serial line drains it, and a screen replays its end.
 *
 * Once dom0 runs, nothing here waits for the serial line. dom0 may fill only part of the stream and
 * must then try again; a log line that finds no room is kept in the ring alone.
 */
#include "common/console/console.h"
#include "common/console/device.h"
#include "common/lock.h"
#include "common/mem/heap.h"
#include "common/port/guest_copy.h"
#include "lib/abi.h"
#include "lib/format.h"
#include "lib/options.h"
#include "lib/string.h"

#include <xen/sysctl.h>

#define BUILT_IN_RING_SIZE KIB(128)
#define MIN_RING_SIZE      KIB(16)
#define MAX_RING_SIZE      MIB(64)
#define STREAM_SIZE        KIB(64)
#define DOM0_BACKLOG       KIB(16)
#define REPLAY_SIZE        KIB(4)

/* Polls that move no byte before a port counts as stuck: about a second. */
#define STUCK_POLLS 1000000

static unsigned long choices = BIT(CONSOLE_COM1) | BIT(CONSOLE_VGA);
static bool choice_is_default = true;
static unsigned long wanted_ring_size = BUILT_IN_RING_SIZE;
static bool sync_console, screen_is_kept, ring_takes_dom0;
static bool seized;

/* Guards all that follows. Positions only grow, and are taken modulo a power of two. */
static struct spinlock lock = SPINLOCK_INIT(LOCK_CONSOLE, 0);

static char built_in_ring[BUILT_IN_RING_SIZE];
static struct {
    char *bytes;
    uint32_t size, start, end;
} ring = { .bytes = built_in_ring, .size = BUILT_IN_RING_SIZE };

static struct {
    char bytes[STREAM_SIZE];
    uint64_t sent, end;
    unsigned int lines_skipped;
} stream;

static const struct serial_line *serial;
static void (*screen)(char character);
static bool dom0_has_screen;
static bool polled = true;

BOOLEAN_OPTION("sync_console", sync_console);
BOOLEAN_OPTION("console_to_ring", ring_takes_dom0);

static bool parse_vga_item(const char *item, void *context UNUSED)
{
    if (!strcmp(item, "keep"))
        screen_is_kept = true;
    else if (*item && strcmp(item, "current") != 0)
        printk("Option \"vga=%s\" is not honoured: the screen keeps the boot loader's mode", item);
    return true;
}

static bool parse_vga(const char *value)
{
    return parse_list(value, parse_vga_item, NULL);
}
BOOT_OPTION("vga", parse_vga);

static bool parse_choice(const char *item, void *chosen)
{
    static const char *const names[] = { [CONSOLE_VGA] = "vga",
                                         [CONSOLE_COM1] = "com1",
                                         [CONSOLE_COM2] = "com2",
                                         [CONSOLE_NONE] = "none" };
    static const char *const halves[] = { "com1H", "com1L", "com2H", "com2L" };
    static const char *const lacking[] = { "pv", "dbgp", "ehci", "xhci" };
    int choice = string_index(item, names, ARRAY_SIZE(names));
    int half = string_index(item, halves, ARRAY_SIZE(halves));

    if (string_index(item, lacking, ARRAY_SIZE(lacking)) >= 0) {
        printk("Option \"console=%s\" is not honoured: there is no USB or PV console", item);
        return true;
    }
    if (half >= 0) {
        printk("Option \"console=%s\" takes the whole port: no debugger shares it", item);
        choice = CONSOLE_COM1 + half / 2;
    }
    if (choice >= 0)
        *(unsigned long *)chosen |= BIT(choice);
    return choice >= 0;
}

static bool parse_console(const char *value)
{
    unsigned long chosen = 0;
    bool good = parse_list(value, parse_choice, &chosen);

    /* A list with nothing usable must not silence the complaint about it. */
    if (chosen) {
        choices = chosen;
        choice_is_default = false;
    }
    return good;
}
BOOT_OPTION("console", parse_console);

static bool parse_ring_size(const char *value)
{
    unsigned long size;

    if (!parse_size(value, &size) || size > MAX_RING_SIZE)
        return false;
    for (wanted_ring_size = MIN_RING_SIZE; wanted_ring_size < size;)
        wanted_ring_size *= 2;
    return true;
}
BOOT_OPTION("conring_size", parse_ring_size);

bool console_is_chosen(enum console_choice choice)
{
    return choices & BIT(choice);
}

bool console_choice_is_default(void)
{
    return choice_is_default;
}

static void lock_console(void)
{
    if (!READ_ONCE(seized))
        spin_lock(&lock);
}

static void unlock_console(void)
{
    if (!READ_ONCE(seized))
        spin_unlock(&lock);
}

static size_t backlog(void)
{
    return serial ? stream.end - stream.sent : 0;
}

bool console_has_backlog(void)
{
    return backlog();
}

char console_take_byte(void)
{
    return stream.bytes[stream.sent++ % STREAM_SIZE];
}

static void drain_serial(void)
{
    for (unsigned int polls = 0; polls < STUCK_POLLS; polls++) {
        uint64_t before = stream.sent;

        if (serial->transmit())
            return;
        if (stream.sent != before)
            polls = 0;
    }
    /* A port that takes nothing must not hang the machine. */
    serial = NULL;
}

static void push_serial(void)
{
    if (serial && polled)
        drain_serial();
    else if (serial)
        serial->transmit();
}

static void add_stream_byte(char byte)
{
    stream.bytes[stream.end++ % STREAM_SIZE] = byte;
    if (screen && !dom0_has_screen)
        screen(byte);
}

/* Needs room for twice the length, as each newline may gain a carriage return. */
static void add_to_stream(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\n' && stream.bytes[(stream.end - 1) % STREAM_SIZE] != '\r')
            add_stream_byte('\r');
        add_stream_byte(text[i]);
    }
}

static void report_skipped_lines(void)
{
    char text[80];

    if (!stream.lines_skipped || backlog() > DOM0_BACKLOG)
        return;
    add_to_stream(text, format(text, sizeof(text),
                               "(XEN) The serial line fell behind: xl dmesg has %u more lines\n",
                               stream.lines_skipped));
    stream.lines_skipped = 0;
}

static void add_to_ring(const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        ring.bytes[ring.end++ & (ring.size - 1)] = text[i];
    if (ring.end - ring.start > ring.size)
        ring.start = ring.end - ring.size;
}

void console_write_log(const char *text, size_t length)
{
    lock_console();
    add_to_ring(text, length);
    report_skipped_lines();
    if (backlog() + 2 * length <= STREAM_SIZE)
        add_to_stream(text, length);
    else
        stream.lines_skipped++;
    push_serial();
    unlock_console();
}

bool console_write_dom0(const char *bytes, size_t count)
{
    lock_console();
    bool fits = backlog() + 2 * count <= DOM0_BACKLOG;

    if (fits)
        add_to_stream(bytes, count);
    if (fits && ring_takes_dom0)
        add_to_ring(bytes, count);
    push_serial();
    unlock_console();
    return fits;
}

void console_serial_ready(void)
{
    lock_console();
    report_skipped_lines();
    push_serial();
    unlock_console();
}

void console_attach_serial(const struct serial_line *line)
{
    lock_console();
    serial = line;
    stream.sent = stream.end - MIN(stream.end, STREAM_SIZE);
    push_serial();
    unlock_console();
}

static void replay_on_screen(void)
{
    for (uint64_t at = stream.end - MIN(stream.end, REPLAY_SIZE); at < stream.end; at++)
        screen(stream.bytes[at % STREAM_SIZE]);
}

void console_attach_screen(void (*put_character)(char character))
{
    lock_console();
    screen = put_character;
    replay_on_screen();
    unlock_console();
}

void console_reclaim_screen(void)
{
    lock_console();
    if (screen && dom0_has_screen) {
        screen('\f');
        replay_on_screen();
    }
    dom0_has_screen = false;
    unlock_console();
}

void console_grow_ring(void)
{
    if (wanted_ring_size == ring.size)
        return;

    char *bytes = object_alloc(wanted_ring_size);

    if (!bytes) {
        printk("conring_size= is ignored: %lu KiB are not free", wanted_ring_size / KIB(1));
        return;
    }

    lock_console();
    ring.start = ring.end - MIN(ring.end - ring.start, wanted_ring_size);
    for (uint32_t at = ring.start; at != ring.end; at++)
        bytes[at & (wanted_ring_size - 1)] = ring.bytes[at & (ring.size - 1)];
    ring.bytes = bytes;
    ring.size = wanted_ring_size;
    unlock_console();
}

bool console_has_serial_line(void)
{
    return serial;
}

void console_end_polling(void)
{
    if (serial)
        serial->start();

    lock_console();
    polled = sync_console;
    dom0_has_screen = !screen_is_kept;
    unlock_console();
}

void console_sync(void)
{
    lock_console();
    polled = true;
    push_serial();
    unlock_console();
}

void console_seize(void)
{
    WRITE_ONCE(seized, true);
    console_sync();
}

/* Moves *position to the oldest byte if it is not in the ring, and then past what was read. */
static size_t read_ring_chunk(uint32_t *position, char *chunk, size_t size)
{
    lock_console();
    if (*position - ring.start > ring.end - ring.start)
        *position = ring.start;
    size = MIN(size, ring.end - *position);
    for (size_t i = 0; i < size; i++)
        chunk[i] = ring.bytes[(*position)++ & (ring.size - 1)];
    unlock_console();
    return size;
}

int console_read_ring(struct xen_sysctl_readconsole *op)
{
    uint32_t position = op->index, done = 0;
    char chunk[512];
    size_t size;

    if (!op->incremental) {
        lock_console();
        position = ring.start;
        unlock_console();
    }

    while ((size = read_ring_chunk(&position, chunk, MIN(sizeof(chunk), op->count - done)))) {
        if (copy_to_guest(gva_add(handle_gva(op->buffer), done), chunk, size))
            return -XEN_EFAULT;
        done += size;
    }

    /* Clearing drops only what was read, so that no line is lost unseen. */
    lock_console();
    if (op->clear && position - ring.start <= ring.end - ring.start)
        ring.start = position;
    unlock_console();

    op->index = position;
    op->count = done;
    return 0;
}
