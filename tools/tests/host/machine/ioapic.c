/*
 * An IO-APIC. Its registers hide behind an index word and a data word, which plain memory cannot
 * imitate. So its page is kept unmapped: an access faults, the handler lays out the data word and
 * lets that one instruction run, and the trap after it collects what was written.
 */
#include "machine/parts.h"

#include <signal.h>
#include <sys/mman.h>

#define INDEX_WORD 0
#define DATA_WORD  4

#define REGISTER_VERSION  0x01
#define REGISTER_PIN(pin) (0x10 + 2 * (pin))

#define PIN_VECTOR     0x000ff
#define PIN_ACTIVE_LOW 0x02000
#define PIN_LEVEL      0x08000
#define PIN_MASKED     0x10000

static uint32_t registers[256] = { [REGISTER_VERSION] = (IOAPIC_PINS - 1) << 16 | 0x20 };
static uint32_t *words;
static uint8_t selected;
static struct sigaction sanitizers_handler;

static greg_t *flags_in(void *context)
{
    return &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];
}

static void before_access(int signal, siginfo_t *fault, void *context)
{
    /* Any other fault comes again, and is then reported. */
    if ((uintptr_t)fault->si_addr - (uintptr_t)words >= PAGE_SIZE) {
        sigaction(signal, &sanitizers_handler, NULL);
        return;
    }
    mprotect(words, PAGE_SIZE, PROT_READ | PROT_WRITE);
    words[DATA_WORD] = registers[selected];
    *flags_in(context) |= FLAG_TF;
}

static void after_access(int signal UNUSED, siginfo_t *trap UNUSED, void *context)
{
    registers[selected] = words[DATA_WORD];
    selected = words[INDEX_WORD];
    mprotect(words, PAGE_SIZE, PROT_NONE);
    *flags_in(context) &= ~FLAG_TF;
}

void *ioapic_registers(void)
{
    const struct sigaction before = { .sa_sigaction = before_access, .sa_flags = SA_SIGINFO };
    const struct sigaction after = { .sa_sigaction = after_access, .sa_flags = SA_SIGINFO };

    words = mmap(NULL, PAGE_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(words != MAP_FAILED);
    sigaction(SIGSEGV, &before, &sanitizers_handler);
    sigaction(SIGTRAP, &after, NULL);
    return words;
}

struct fake_pin ioapic_pin(unsigned int pin)
{
    uint32_t low = registers[REGISTER_PIN(pin)], high = registers[REGISTER_PIN(pin) + 1];

    return (struct fake_pin){
        .vector = low & PIN_VECTOR,
        .apic_id = high >> 24,
        .masked = low & PIN_MASKED,
        .level = low & PIN_LEVEL,
        .active_low = low & PIN_ACTIVE_LOW,
    };
}

void ioapic_raise(unsigned int pin)
{
    struct fake_pin setting = ioapic_pin(pin);

    if (!setting.masked)
        apic_request(setting.apic_id, setting.vector);
}
