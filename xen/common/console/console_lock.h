/* The one lock of the ring, the crash record, the stream and the devices. */
#pragma once

void lock_console(void);
void unlock_console(void);

/* For a panic: from here on those two do nothing. */
void break_console_lock(void);
