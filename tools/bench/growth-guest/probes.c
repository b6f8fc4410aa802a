/* What dom0 and the guests share: the labels that tools/bench/meter.py reads, and waiting. */
#include "../../tlbcpu/guest/tlbcpu-probe.h"
#include "growth.h"

static char *append(char *end, const char *word)
{
    size_t length = strlen(word);

    memcpy(end, word, length);
    end[length] = ' ';
    return end + length + 1;
}

void report(const char *kind, const char *name, uint64_t number)
{
    char label[64] = "", digits[24] = "";
    char *first = &digits[sizeof(digits) - 1];

    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    append(append(append(label, kind), name), first);
    tlbcpu_counters(label);
}

void begin_stretch(const char *name)
{
    char label[64] = "";

    append(append(label, "begin"), name);
    tlbcpu_counters(label);
}

void measure(const char *name, void (*operation)(unsigned int number))
{
    for (unsigned int number = 0; number < WARM_UP + ROUNDS; number++) {
        if (number == WARM_UP)
            begin_stretch(name);
        operation(number);
    }
    report("end", name, ROUNDS);
}

void await_events(evtchn_port_t port, unsigned int count)
{
    while (event_count[port] < count)
        block();
}
