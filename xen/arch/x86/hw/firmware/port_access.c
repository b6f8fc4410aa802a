/* All port I/O comes here, so that no SMM handler can overwrite a register of the hypervisor's. */
#include "arch/x86/hw/firmware/port_access.h"

#include "arch/x86/hw/hw.h"

#define ARITHMETIC_FLAGS (FLAG_CF | FLAG_PF | FLAG_AF | FLAG_ZF | FLAG_SF | FLAG_OF)

/* The table in port_instructions.S has a row for each direction and width. */
#define WIDTHS       3
#define COLUMNS      257
#define COLUMN_OF_DX 256

void hw_run_port_instruction(struct port_registers *registers, unsigned long index);

void hw_port_access(struct port_instruction instruction, struct port_registers *registers)
{
    unsigned long row = instruction.is_out * WIDTHS + instruction.bytes / 2;
    unsigned long column = instruction.has_immediate ? instruction.immediate : COLUMN_OF_DX;
    unsigned long other_flags = registers->flags & ~ARITHMETIC_FLAGS;

    registers->flags &= ARITHMETIC_FLAGS;
    hw_run_port_instruction(registers, row * COLUMNS + column);
    registers->flags = (registers->flags & ARITHMETIC_FLAGS) | other_flags;
}

uint32_t hw_in(uint16_t port, unsigned int bytes)
{
    struct port_registers registers = { .general.rdx = port };

    hw_port_access((struct port_instruction){ .bytes = bytes }, &registers);
    return registers.general.rax & (BIT(8 * bytes) - 1);
}

void hw_out(uint16_t port, unsigned int bytes, uint32_t value)
{
    struct port_registers registers = { .general = { .rdx = port, .rax = value } };

    hw_port_access((struct port_instruction){ .is_out = true, .bytes = bytes }, &registers);
}
