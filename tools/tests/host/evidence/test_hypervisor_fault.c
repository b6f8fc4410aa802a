/* The last line of the report of a fault in the hypervisor. */
#include "arch/x86/platform/errors/hypervisor_fault.h"
#include "machine/machine.h"
#include "test.h"

#include <string.h>

static const char *report_of(unsigned int vector, unsigned int second_word)
{
    struct cpu_regs regs = { .vector = vector, .error_code = second_word };

    machine_boot(1);
    CHECK(PANICS(handle_hypervisor_fault(&regs)));
    return panic_message;
}

TEST(an_exception_without_an_error_code_shows_none)
{
    CHECK(strstr(report_of(VECTOR_UD, VECTOR_UD), "Exception 6 in the hypervisor"));
    CHECK(!strstr(panic_message, "error code"));
}

TEST(an_exception_with_an_error_code_shows_it)
{
    CHECK(strstr(report_of(VECTOR_GP, 0x18), "Exception 13 in the hypervisor, error code 0x18"));
}
