/* The decoder of privileged instructions. */
#include <stdlib.h>
#include <string.h>

#include "arch/x86/pv/emulate/decode.h"
#include "test.h"

#define DECODE(bits, text) decode_instruction((const uint8_t *)(text), sizeof(text) - 1, bits)

TEST(each_opcode_has_its_operation_and_length)
{
    static const struct {
        const char *bytes;
        enum operation operation;
    } cases[] = {
        { "\xf4", OP_HLT },
        { "\xfa", OP_CLI },
        { "\xfb", OP_STI },
        { "\xe4\x61", OP_IN },
        { "\xed", OP_IN },
        { "\xe7\x80", OP_OUT },
        { "\xee", OP_OUT },
        { "\x6c", OP_IN_STRING },
        { "\xf3\x6f", OP_OUT_STRING },
        { "\x0f\x06", OP_CLTS },
        { "\x0f\x09", OP_WBINVD },
        { "\x0f\x20\xc0", OP_READ_CR },
        { "\x0f\x21\xc0", OP_READ_DR },
        { "\x0f\x22\xe0", OP_WRITE_CR },
        { "\x0f\x23\xf8", OP_WRITE_DR },
        { "\x0f\x30", OP_WRMSR },
        { "\x0f\x31", OP_RDTSC },
        { "\x0f\x32", OP_RDMSR },
        { "\x0f\xa2", OP_CPUID },
        { "\x0f\x01\xd1", OP_XSETBV },
        { "\x0f\x01\xf9", OP_RDTSCP },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const uint8_t *bytes = (const uint8_t *)cases[i].bytes;
        size_t length = strlen(cases[i].bytes);

        CHECK_EQ(decode_instruction(bytes, length + 1, 64).operation, cases[i].operation);
        CHECK_EQ(decode_instruction(bytes, length + 1, 64).length, length);
        CHECK_EQ(decode_instruction(bytes, length - 1, 64).operation, OP_TRUNCATED);
    }
}

TEST(sizes_follow_the_code_segment_and_the_prefixes)
{
    CHECK_EQ(DECODE(64, "\x66\xec").operand_bytes, 1);
    CHECK_EQ(DECODE(64, "\x48\xed").operand_bytes, 4);
    CHECK_EQ(DECODE(32, "\x66\xed").operand_bytes, 2);
    CHECK_EQ(DECODE(16, "\xed").operand_bytes, 2);
    CHECK_EQ(DECODE(16, "\x66\xed").operand_bytes, 4);
    CHECK_EQ(DECODE(64, "\x6c").address_bytes, 8);
    CHECK_EQ(DECODE(64, "\x67\x6c").address_bytes, 4);
    CHECK_EQ(DECODE(32, "\x67\x6c").address_bytes, 2);
    CHECK_EQ(DECODE(16, "\x67\x6c").address_bytes, 4);
}

TEST(rex_counts_only_last_and_only_in_64_bit_code)
{
    CHECK_EQ(DECODE(64, "\x45\x0f\x20\xc1").special_register, 8);
    CHECK_EQ(DECODE(64, "\x45\x0f\x20\xc1").general_register, 9);
    CHECK_EQ(DECODE(64, "\x45\x66\x0f\x20\xc1").general_register, 1);
    CHECK_EQ(DECODE(32, "\x45\x0f\x20\xc1").operation, OP_UNKNOWN);
}

TEST(only_outs_takes_a_segment_override)
{
    CHECK_EQ(DECODE(32, "\x6e").segment, SREG_DS);
    CHECK_EQ(DECODE(32, "\x36\x6e").segment, SREG_SS);
    CHECK_EQ(DECODE(64, "\x65\x3e\x6e").segment, SREG_GS);
    CHECK_EQ(DECODE(32, "\x64\x6c").segment, SREG_ES);
}

TEST(forms_that_the_cpu_refuses_are_unknown)
{
    uint8_t bytes[MAX_INSTRUCTION_BYTES + 1];

    CHECK_EQ(DECODE(64, "\xf0\x0f\x30").operation, OP_UNKNOWN);
    CHECK_EQ(DECODE(64, "\x66\x0f\x01\xd1").operation, OP_UNKNOWN);

    memset(bytes, 0x66, sizeof(bytes));
    bytes[MAX_INSTRUCTION_BYTES] = 0xfa;
    CHECK_EQ(decode_instruction(bytes, sizeof(bytes), 64).operation, OP_UNKNOWN);
    CHECK_EQ(decode_instruction(bytes + 1, sizeof(bytes) - 1, 64).operation, OP_CLI);
}

TEST(random_bytes_are_never_read_past_their_end)
{
    static const uint8_t likely[] = { 0x0f, 0x01, 0x20, 0x66, 0x67, 0x48, 0xf3, 0xe4, 0x6d, 0x2e };
    unsigned int seed = 1;

    for (int round = 0; round < 100000; round++) {
        size_t count = 1 + rand_r(&seed) % 17;
        uint8_t *bytes = malloc(count);
        struct instruction result;

        for (size_t i = 0; i < count; i++)
            bytes[i] = rand_r(&seed) % 4 ? likely[rand_r(&seed) % sizeof(likely)] : rand_r(&seed);
        result = decode_instruction(bytes, count, 16U << round % 3);
        if (result.operation != OP_UNKNOWN && result.operation != OP_TRUNCATED)
            CHECK(result.length <= MIN(count, MAX_INSTRUCTION_BYTES));
        free(bytes);
    }
}
