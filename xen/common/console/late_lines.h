/*
 * Printing a line takes as long as hundreds of grant operations. A hypercall that may refuse a
 * guest under a lock that backends need therefore keeps such lines until it holds none (B10).
 */
#pragma once

struct late_lines {
    unsigned int count;
    char text[2][200]; /* further lines are printed at once */
};

/* Between these two, this CPU's log_guest() writes to `lines`. The second prints what is left. */
void late_lines_begin(struct late_lines *lines);
void late_lines_end(struct late_lines *lines);

void late_lines_print(struct late_lines *lines);
