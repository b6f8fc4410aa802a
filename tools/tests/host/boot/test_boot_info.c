/* Reading what Multiboot loaders hand over, and sanitising the memory map. */
#include <stdlib.h>
#include <string.h>

#include "arch/x86/boot/loader/boot_info.h"
#include "common/mem/heap.h"
#include "fuzz.h"
#include "test.h"

#define WORDS(...) (uint32_t[]){ __VA_ARGS__ }, sizeof((uint32_t[]){ __VA_ARGS__ })

/* The information is at address 0. */
static uint32_t memory[1024];
static size_t used = 128;

static struct boot_info info;
static struct firmware_info sanitised;

__attribute__((constructor)) static void map_memory(void)
{
    direct_map = (char *)memory;
}

static uint32_t put(const void *bytes, size_t size)
{
    uint32_t address = used;

    memcpy(direct_map + address, bytes, size);
    used = ALIGN_UP(used + size, 8);
    return address;
}

static uint32_t put_string(const char *text)
{
    return put(text, strlen(text) + 1);
}

static void read_multiboot1(const char *loader, const char *line)
{
    info = (struct boot_info){ 0 };
    memory[0] |= BIT(0) | BIT(2) | BIT(3) | BIT(9);
    memory[1] = 639;
    memory[2] = 1024;
    memory[4] = put_string(line);
    memory[5] = 1;
    memory[6] = put(WORDS(0x400000, 0x400064, put_string(line), 0));
    memory[16] = put_string(loader);
    boot_info_read(MULTIBOOT1_MAGIC, 0, &info);
}

static void put_tag(uint32_t type, const void *body, size_t size)
{
    used = memory[0] ? memory[0] : 8;
    put(WORDS(type, size + 8));
    put(body, size);
    memory[0] = used;
}

static void put_memory_tag(void)
{
    put_tag(6, WORDS(24, 0, 0, 1, 0, 2, E820_RAM, 0, 0x1000, 0, 0x2000, 0, 20, 0));
}

static void check_entry(unsigned int index, uint64_t start, uint64_t end, uint32_t type)
{
    CHECK_EQ(sanitised.memory_map[index].start, start);
    CHECK_EQ(sanitised.memory_map[index].size, end - start);
    CHECK_EQ(sanitised.memory_map[index].type, type);
}

TEST(first_word_is_a_file_name_except_from_grub_2)
{
    static const char *const cases[][3] = {
        { "qemu", "/boot/xen  a=1 b", "a=1 b" },
        { "qemu", " \txen\ta", "a" },
        { "qemu", "xen", "" },
        { "qemu", "", "" },
        { "GNU GRUB 0.97", "xen a", "a" },
        { "GRUB 0.97", "xen a", "a" },
        { "GRUB 2.06-13", "first a", "first a" },
        { "GRUB 1.99", " first", "first" },
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        read_multiboot1(cases[i][0], cases[i][1]);
        CHECK_STR(info.command_line, cases[i][2]);
        CHECK_STR(info.modules[0].command_line, cases[i][2]);
    }
}

TEST(multiboot1_without_a_map_has_the_two_basic_ranges)
{
    read_multiboot1("qemu", "");
    CHECK_EQ(info.problem, NULL);
    CHECK_EQ(info.modules[0].size, 100);
    CHECK_EQ(info.screen.video_type, XEN_VGATYPE_TEXT_MODE_3);
    CHECK(memory_map_sanitise(&info.memory, &sanitised));
    check_entry(0, 0, KIB(639), E820_RAM);
    check_entry(1, MIB(1), MIB(2), E820_RAM);
}

TEST(multiboot1_map_entries_have_their_own_lengths)
{
    memory[0] = BIT(6);
    memory[11] = 28 + 24;
    memory[12] = put(WORDS(24, 0, 1, 0, 1, E820_RAM, 99, 20, 0x1000, 0, 0x1000, 0, E820_ACPI));
    read_multiboot1("qemu", "");
    CHECK(memory_map_sanitise(&info.memory, &sanitised));
    CHECK_EQ(sanitised.memory_map_entries, 2);
    check_entry(0, 0x1000, 0x2000, E820_ACPI);
    check_entry(1, GIB(4), GIB(8), E820_RAM);
}

TEST(multiboot2_from_uefi_gives_tables_and_a_framebuffer)
{
    put_tag(1, "placeholder a", 14);
    put_tag(2, "GRUB 2.06", 10);
    put_tag(99, "?", 1);
    put_tag(3, WORDS(0x5000, 0x5010, 'x'));
    put_memory_tag();
    put_tag(8, WORDS(0x80000000, 2, 4096, 1024, 768, 0x0120, 0x08080810, 0x0800));
    put_tag(12, WORDS(0x7000, 1));
    put_tag(15, "RSD PTR new", 11);
    put_tag(14, "RSD PTR old", 11);
    put_tag(17, WORDS(48, 1, 7, 7));
    boot_info_read(MULTIBOOT2_MAGIC, 0, &info);

    CHECK_EQ(info.problem, NULL);
    CHECK_STR(info.command_line, "placeholder a");
    CHECK_STR(info.modules[0].command_line, "x");
    CHECK_STR((char *)info.rsdp, "RSD PTR new");
    CHECK_EQ(info.efi_system_table, 0x100007000);
    CHECK_EQ(info.efi_descriptor_size, 48);
    CHECK_EQ(info.efi_memory_map_size, 8);
    CHECK_EQ(info.screen.video_type, XEN_VGATYPE_EFI_LFB);
    CHECK_EQ(info.screen.u.vesa_lfb.ext_lfb_base, 2);
    CHECK_EQ(info.screen.u.vesa_lfb.lfb_size, 48);
    CHECK_EQ(info.screen.u.vesa_lfb.red_pos, 16);
    CHECK_EQ(info.screen.u.vesa_lfb.rsvd_pos, 24);

    CHECK(memory_map_sanitise(&info.memory, &sanitised));
    check_entry(0, 0x1000, 0x3000, E820_RESERVED);
    check_entry(1, GIB(4), GIB(12), E820_RAM);
}

TEST(an_empty_tag_does_not_pass_for_acpis_root_pointer)
{
    put_memory_tag();
    put_tag(15, "", 0);
    put_tag(14, "RSD PTR old", 11);
    boot_info_read(MULTIBOOT2_MAGIC, 0, &info);

    CHECK_STR((char *)info.rsdp, "RSD PTR old");
}

#define EFI_REGION(type, start, frames, is_runtime)                                                \
    type, 0, start, 0, 0, 0, frames, 0, 0xf, (is_runtime) ? 0x80000000 : 0, 0, 0

TEST(uefis_runtime_regions_are_reserved_whatever_the_loader_calls_them)
{
    put_tag(17, WORDS(48, 1, EFI_REGION(4, 0x200000, 2, true), EFI_REGION(4, 0x300000, 1, false),
                      EFI_REGION(6, 0x7ff000, 2, false), EFI_REGION(11, 0xff000000, 1, true),
                      EFI_REGION(6, 0, 0x100001, true)));
    put_tag(6, WORDS(24, 0, 0x100000, 0, 0x700000, 0, E820_RAM, 0));
    boot_info_read(MULTIBOOT2_MAGIC, 0, &info);

    CHECK(!info.problem && memory_map_sanitise(&info.memory, &sanitised));
    CHECK_EQ(sanitised.memory_map_entries, 4);
    check_entry(0, 0x100000, 0x200000, E820_RAM);
    check_entry(1, 0x200000, 0x202000, E820_RESERVED);
    check_entry(2, 0x202000, 0x7ff000, E820_RAM);
    check_entry(3, 0x7ff000, 0x801000, E820_RESERVED);
}

TEST(uefi_without_a_framebuffer_has_no_screen)
{
    put_memory_tag();
    put_tag(12, WORDS(0x7000, 0));
    boot_info_read(MULTIBOOT2_MAGIC, 0, &info);
    CHECK_EQ(info.screen.video_type, 0);
}

static void check_refused(uint32_t magic, const char *cause)
{
    boot_info_read(magic, 0, &info);
    CHECK(info.problem && strstr(info.problem, cause));
    info = (struct boot_info){ 0 };
    memset(memory, 0, sizeof(memory));
}

TEST(unusable_information_is_named)
{
    check_refused(0, "neither");
    check_refused(MULTIBOOT1_MAGIC, "no memory map");
    check_refused(MULTIBOOT2_MAGIC, "no memory map");

    put_tag(1, "no end", 6);
    check_refused(MULTIBOOT2_MAGIC, "malformed");
    put_tag(6, WORDS(0, 0));
    check_refused(MULTIBOOT2_MAGIC, "malformed");
    put_memory_tag();
    memory[0] -= 8;
    check_refused(MULTIBOOT2_MAGIC, "malformed");
    put_tag(3, WORDS(0x5001, 0x6000, 0));
    check_refused(MULTIBOOT2_MAGIC, "page");
    put_tag(3, WORDS(0x5000, 0x4000, 0));
    check_refused(MULTIBOOT2_MAGIC, "ends before");

    for (unsigned int i = 0; i <= MAX_MODULES; i++)
        put_tag(3, WORDS(0x5000, 0x6000, 0));
    check_refused(MULTIBOOT2_MAGIC, "more than 16");
}

TEST(random_maps_keep_the_strongest_type_of_every_byte)
{
    for (unsigned int round = 0, seed = 1; round < 500; round++) {
        uint32_t expected[256] = { 0 }, actual[256] = { 0 };

        info.memory.count = 0;
        for (unsigned int i = 0; i < round % 20; i++) {
            uint32_t start = rand_r(&seed) % 200, size = rand_r(&seed) % 50;
            uint32_t type = 1 + rand_r(&seed) % 4;

            memory_map_add(&info.memory, start, size, type);
            for (uint32_t at = start; at < start + size; at++)
                expected[at] = MAX(expected[at], type);
        }

        CHECK(memory_map_sanitise(&info.memory, &sanitised));
        for (unsigned int i = 0; i < sanitised.memory_map_entries; i++) {
            const struct e820_entry *entry = &sanitised.memory_map[i];

            if (i)
                CHECK(entry[-1].start + entry[-1].size + (entry[-1].type == entry->type) <=
                      entry->start);
            for (uint64_t at = entry->start; at < entry->start + entry->size; at++)
                actual[at] = entry->type;
        }
        CHECK_EQ(memcmp(actual, expected, sizeof(actual)), 0);
    }
}

TEST(only_whole_frames_below_the_limit_are_ram)
{
    struct frame_range ram[E820_MAX];

    memory_map_add(&info.memory, GIB(4), UINT64_MAX, E820_RAM);
    memory_map_add(&info.memory, 0x2800, 0x2000, E820_RAM);
    memory_map_add(&info.memory, 0x0800, 0x2000, E820_RAM);
    memory_map_add(&info.memory, 0x8000, 0x1000, E820_RAM);
    memory_map_add(&info.memory, 0x8fff, 1, E820_RESERVED);
    CHECK(memory_map_sanitise(&info.memory, &sanitised));

    CHECK_EQ(memory_map_ram(&sanitised, BIT(28), ram), 2);
    CHECK_EQ(mfn_number(ram[0].first), 1);
    CHECK_EQ(mfn_number(ram[0].end), 4);
    CHECK_EQ(mfn_number(ram[1].first), BIT(20));
    CHECK_EQ(mfn_number(ram[1].end), BIT(28));
}

TEST(overlong_map_loses_its_top_and_says_so)
{
    for (unsigned int i = RAW_MAP_MAX; i > 0; i--)
        memory_map_add(&info.memory, MIB(2 * i), MIB(1), E820_RAM);
    CHECK(!memory_map_sanitise(&info.memory, &sanitised));
    CHECK_EQ(sanitised.memory_map_entries, E820_MAX);
    check_entry(0, MIB(2), MIB(3), E820_RAM);

    memory_map_add(&info.memory, 0, MIB(1), E820_RAM);
    check_refused(MULTIBOOT2_MAGIC, "more than 1024");
}

static unsigned int usable_boots;

static void put_random_tag(void)
{
    static const uint32_t types[] = { 1, 2, 3, 4, 6, 8, 12, 14, 15, 17, 99 };
    uint32_t type = CHOOSE_FROM(types), body[24] = { type == 3 ? 0 : 24 };
    size_t size = choose(4) ? sizeof(body) : choose(sizeof(body));

    for (unsigned int word = 1; word + 1 < ARRAY_SIZE(body); word += 1 + choose(3))
        body[word] = choose_number();
    put_tag(type, body, size);
}

/* The tags are an exact copy, so that a read past their end is caught. */
static void *make_random_multiboot2(void)
{
    put_memory_tag();
    for (unsigned int count = choose(20); count; count--)
        put_random_tag();
    damage(memory + 2, used - 8);
    memory[0] -= rarely() ? choose(32) : 0;
    return memcpy(malloc(memory[0]), memory, memory[0]);
}

/* This version gives pointers and counts with no bounds, so the loader is trusted for those. */
static void *make_random_multiboot1(void)
{
    uint32_t modules[20][4] = { { 0 } }, map[10][6] = { { 0 } };
    char text[32] = "GRUB 2 xen.gz\t a=b";

    damage(text, sizeof(text) - 1);
    choose_bytes(memory, 128);
    memory[4] = memory[16] = put_string(text);
    memory[5] = choose(ARRAY_SIZE(modules));
    for (unsigned int i = 0; i < memory[5]; i++)
        memcpy(modules[i], WORDS(rarely(), choose(256), memory[4] * choose(2)));
    for (unsigned int i = 0; i < ARRAY_SIZE(map); i++)
        memcpy(map[i], WORDS(20, choose_number(), 0, choose_number(), 0, choose(6)));
    damage(map, sizeof(map));
    memory[6] = put(modules, sizeof(modules));
    memory[11] = choose(sizeof(map));
    memory[12] = put(map, sizeof(map));
    return memcpy(malloc(used), memory, used);
}

static void check_memory_map(void)
{
    static struct frame_range ram[E820_MAX];
    unsigned long end = 0;

    memory_map_sanitise(&info.memory, &sanitised);
    for (unsigned int i = 0, count = memory_map_ram(&sanitised, BIT(30), ram); i < count; i++) {
        unsigned long first = mfn_number(ram[i].first);

        CHECK(end <= first);
        end = mfn_number(ram[i].end);
        CHECK(first < end && end <= BIT(30));
    }
}

void fuzz_run(void)
{
    bool is_second = choose(2);

    memset(memory, 0, sizeof(memory));
    memset(&info, 0, sizeof(info));
    used = 128;
    direct_map = (char *)memory;
    direct_map = is_second ? make_random_multiboot2() : make_random_multiboot1();

    boot_info_read(is_second ? MULTIBOOT2_MAGIC : MULTIBOOT1_MAGIC, 0, &info);
    CHECK(strlen(info.command_line) < used && strlen(info.loader_name) < used);
    CHECK(info.module_count <= MAX_MODULES);
    for (unsigned int i = 0; i < info.module_count; i++)
        CHECK(strlen(info.modules[i].command_line) < used && info.modules[i].size <= UINT32_MAX);
    check_memory_map();
    usable_boots += !info.problem;
    free(direct_map);
}

TEST(random_boot_information_is_read_within_its_bounds)
{
    fuzz_seeded(3000, 800);
    CHECK(usable_boots > 500 && usable_boots < 2900);
}
