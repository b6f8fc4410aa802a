/* The instruction decoder. test_table_write.c compares its stores with the real CPU. */
#include <stdlib.h>
#include <string.h>

#include "arch/x86/pv/emulate/decode.h"
#include "test.h"

static struct instruction decode(const void *bytes, size_t count, unsigned int code_bits)
{
    struct code_bytes code = { .count = count };

    memcpy(code.bytes, bytes, count);
    return decode_instruction(&code, code_bits);
}

#define DECODE(bits, text) decode(text, sizeof(text) - 1, bits)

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
        { "\x48\x89\x37", OP_MOV },
        { "\x4c\x87\x04\x27", OP_XCHG },
        { "\xf0\x48\x0f\xb1\x77\x08", OP_CMPXCHG },
        { "\xf0\x80\x27\xfd", OP_AND },
        { "\x66\x81\x0f\x01\x02", OP_OR },
        { "\x31\x05\x01\x02\x03\x04", OP_XOR },
        { "\x0f\xab\x07", OP_BTS },
        { "\x0f\xba\x34\x25\x01\x02\x03\x04\x05", OP_BTR },
        { "\x0f\xbb\x07", OP_BTC },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        const uint8_t *bytes = (const uint8_t *)cases[i].bytes;
        size_t length = strlen(cases[i].bytes);

        CHECK_EQ(decode(bytes, length + 1, 64).operation, cases[i].operation);
        CHECK_EQ(decode(bytes, length + 1, 64).length, length);
        CHECK_EQ(decode(bytes, length - 1, 64).operation, OP_TRUNCATED);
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
    CHECK_EQ(decode(bytes, sizeof(bytes), 64).operation, OP_UNKNOWN);
    CHECK_EQ(decode(bytes + 1, sizeof(bytes) - 1, 64).operation, OP_CLI);
}

TEST(a_store_needs_memory_and_64_bit_code_and_no_repeat)
{
    CHECK_EQ(DECODE(64, "\x89\x37").operation, OP_MOV);
    CHECK_EQ(DECODE(64, "\x89\xf7").operation, OP_UNKNOWN);
    CHECK_EQ(DECODE(32, "\x89\x37").operation, OP_UNKNOWN);
    CHECK_EQ(DECODE(64, "\xf3\x89\x37").operation, OP_UNKNOWN);
    CHECK_EQ(DECODE(64, "\x80\x07\x01").operation, OP_UNKNOWN); /* add */
}

static void fill_at_random(uint8_t *bytes, size_t count, unsigned int *seed)
{
    static const uint8_t common[] = { 0x0f, 0x01, 0x20, 0x66, 0x67, 0x48, 0x4c, 0xf3,
                                      0xe4, 0x6d, 0x2e, 0x87, 0x81, 0x04, 0xba };

    for (size_t i = 0; i < count; i++)
        bytes[i] = rand_r(seed) % 4 ? common[rand_r(seed) % sizeof(common)] : rand_r(seed);
}

static void check_same(struct instruction a, struct instruction b)
{
    CHECK_EQ(a.operation, b.operation);
    if (a.operation == OP_UNKNOWN || a.operation == OP_TRUNCATED)
        return;
    CHECK(a.length == b.length && a.operand_bytes == b.operand_bytes);
    CHECK(a.has_immediate == b.has_immediate && a.immediate == b.immediate);
    CHECK(a.general_register == b.general_register && a.high_byte == b.high_byte);
    CHECK_EQ(a.special_register, b.special_register);
}

TEST(bytes_past_the_count_never_change_the_result)
{
    unsigned int seed = 1;

    for (int round = 0; round < 50000; round++) {
        struct code_bytes code = { .count = 1 + rand_r(&seed) % 17 };
        unsigned int code_bits = 16U << round % 3;
        struct instruction result;

        fill_at_random(code.bytes, sizeof(code.bytes), &seed);
        result = decode_instruction(&code, code_bits);
        check_same(result, decode(code.bytes, code.count, code_bits));
        if (result.operation != OP_UNKNOWN && result.operation != OP_TRUNCATED)
            CHECK(result.length <= MIN(code.count, MAX_INSTRUCTION_BYTES));
    }
}

TEST(the_short_cut_for_an_exchange_agrees_with_the_decoder)
{
    unsigned int seed = 1, taken = 0;

    for (int round = 0; round < 50000; round++) {
        struct code_bytes code = { .count = 1 + rand_r(&seed) % 9 };
        struct instruction quick;

        fill_at_random(code.bytes, 9, &seed);
        if (decode_plain_exchange(&code, &quick)) {
            check_same(quick, decode_instruction(&code, 64));
            taken++;
        }
    }
    CHECK(taken > 100);
}
