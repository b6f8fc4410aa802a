/* Keeps the hypervisor's log for the test to read, and turns the machine's end into a failure. */
#include "common/console/device.h"
#include "lib/assert.h"
#include "lib/format.h"
#include "machine/parts.h"

#include <pthread.h>
#include <string.h>

char panic_message[512];
jmp_buf *panic_landing;

static pthread_mutex_t log_mutex = PTHREAD_MUTEX_INITIALIZER;
static char log_buffer[KIB(64)];
static size_t log_length;

WRAP(void, console_write_log, const char *text, size_t length)
{
    pthread_mutex_lock(&log_mutex);

    /* A long run keeps its latest lines. */
    if (log_length + length >= sizeof(log_buffer)) {
        memmove(log_buffer, log_buffer + log_length - KIB(16), KIB(16));
        log_length = KIB(16);
    }
    memcpy(log_buffer + log_length, text, length);
    log_length += length;
    log_buffer[log_length] = '\0';
    pthread_mutex_unlock(&log_mutex);
    real_console_write_log(text, length);
}

const char *log_text(void)
{
    return log_buffer;
}

bool logged(const char *words)
{
    return strstr(log_buffer, words);
}

void log_forget(void)
{
    log_length = 0;
    log_buffer[0] = '\0';
}

static NORETURN void stop(void)
{
    if (panic_landing)
        longjmp(*panic_landing, 1);
    test_fail(__FILE__, __LINE__, "panic: %s\nThe log ends:\n%s", panic_message,
              log_buffer + log_length - MIN(log_length, 1000));
}

void machine_stop(const char *reason)
{
    format(panic_message, sizeof(panic_message), "%s", reason);
    stop();
}

WRAP(PRINTF_LIKE(1) void, panic, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    vformat(panic_message, sizeof(panic_message), pattern, arguments);
    va_end(arguments);
    stop();
}
