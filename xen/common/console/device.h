/* What the console's own files and its drivers share. */
#pragma once

#include "lib/types.h"

enum console_choice {
    CONSOLE_VGA,
    CONSOLE_COM1,
    CONSOLE_COM2,
    CONSOLE_NONE
};

/* Whether `console=` names it, or its default does. */
bool console_is_chosen(enum console_choice choice);
bool console_choice_is_default(void);

struct serial_line {
    /*
     * Called with the console locked. Sends what the port takes without waiting, and arranges a
     * call of console_serial_ready() if more is waiting. Returns whether the last bit has left the
     * port.
     */
    bool (*transmit)(void);

    /* Called once, with no lock held, when polling ends. */
    void (*start)(void);

    /* How long the port needs to send all that it takes at once. */
    nanos_t burst_time;
};

void console_attach_serial(const struct serial_line *line);

/* For transmit() alone. */
bool console_has_backlog(void);
char console_take_byte(void);

/* From the port's interrupt, with no lock held. */
void console_serial_ready(void);
void console_serial_received(const char *bytes, size_t count);

/* The function is called with the console locked. */
void console_attach_screen(void (*put_character)(char character));

/* Adds whole lines to the ring and to every device. */
void console_write_log(const char *text, size_t length);

/* Takes all of dom0's bytes or, if the serial line is behind but has not stalled, none. */
bool console_write_dom0(const char *bytes, size_t count);

/* For a panic, once the other CPUs are stopped: from here on the console takes no lock. */
void console_seize(void);

/* Takes the screen back from dom0, and shows the latest output on it. */
void console_reclaim_screen(void);

bool console_has_serial_line(void);

/* From here on the serial line is driven by its interrupt, and the screen is left to dom0 unless
 * `vga=` keeps it. */
void console_end_polling(void);
