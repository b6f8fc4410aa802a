/* Reading dom0's kernel: a small ELF file, packed by the libraries and then cut or damaged. */
#include "arch/x86/boot/unpack/decoders.h"
#include "arch/x86/boot/unpack/unpack.h"
#include "common/mem/heap.h"
#include "lib/assert.h"
#include "machine/machine.h"
#include "fuzz.h"
#include "test.h"

#include <elf.h>
#include <lz4.h>
#include <lzma.h>
#include <stdlib.h>
#include <string.h>
#include <xen/elfnote.h>
#include <zlib.h>
#include <zstd.h>
#include <sanitizer/asan_interface.h>

#define BASE        0xffffffff80000000
#define SETUP_SIZE  1024
#define PACKED_ROOM MIB(1)

enum packer {
    GZIP,
    XZ,
    LZ4,
    ZSTD,
    PACKERS
};

struct note {
    Elf64_Nhdr header;
    char name[4];
    uint64_t value;
};

static struct {
    Elf64_Ehdr file;
    Elf64_Phdr segments[2];
    struct note notes[2];
    char text[64];
} elf = {
    .file = { .e_ident = ELFMAG "\2\1\1",
              .e_machine = EM_X86_64,
              .e_phoff = sizeof(Elf64_Ehdr),
              .e_phentsize = sizeof(Elf64_Phdr),
              .e_phnum = 2 },
    .segments = { { .p_type = PT_LOAD,
                    .p_offset = offsetof(typeof(elf), text),
                    .p_paddr = MIB(16),
                    .p_filesz = sizeof(elf.text),
                    .p_memsz = PAGE_SIZE },
                  { .p_type = PT_NOTE,
                    .p_offset = offsetof(typeof(elf), notes),
                    .p_filesz = sizeof(elf.notes) } },
    .notes = { { { 4, 8, XEN_ELFNOTE_VIRT_BASE }, "Xen", BASE },
               { { 4, 8, XEN_ELFNOTE_ENTRY }, "Xen", BASE + MIB(16) + 8 } },
    .text = "the kernel's text",
};

static uint8_t image[SETUP_SIZE + PACKED_ROOM];
static uint8_t *const packed = image + SETUP_SIZE;
static struct unpacked_kernel kernel;

/* The run that the unpacker holds. The rest of RAM is poisoned, so that ASan sees an overrun. */
static mfn_t held_run;
static unsigned long frames_in_use;

WRAP(mfn_t, heap_alloc_run, unsigned long count)
{
    CHECK_EQ(frames_in_use, 0);
    held_run = real_heap_alloc_run(count);
    if (!mfn_is_invalid(held_run)) {
        frames_in_use = count;
        ASAN_UNPOISON_MEMORY_REGION(mfn_to_virt(held_run), count * PAGE_SIZE);
    }
    return held_run;
}

WRAP(void, heap_free_run, mfn_t first, unsigned long count)
{
    ASAN_POISON_MEMORY_REGION(mfn_to_virt(first), count * PAGE_SIZE);
    frames_in_use -= count;
    real_heap_free_run(first, count);
}

static void start_heap(unsigned long bytes)
{
    machine.frames = bytes / PAGE_SIZE + 2;
    machine_plug_in_ram();
    ASAN_POISON_MEMORY_REGION(direct_map, machine.frames * PAGE_SIZE);
    heap_declare_ram(as_mfn(1), bytes / PAGE_SIZE);
    heap_add_frames(as_mfn(1), bytes / PAGE_SIZE);
}

/* Gives the refusal, or "". Works on an exact copy, so that a read past its end is caught. */
static const char *unpack(const void *module, size_t size)
{
    static void *copy;

    free(copy);
    copy = memcpy(malloc(size + !size), module, size);
    if (!frame_table)
        start_heap(MIB(128));
    if (frames_in_use)
        wrapped_heap_free_run(held_run, frames_in_use);
    return PANICS(unpack_kernel(copy, size, &kernel)) ? panic_message : "";
}

#define CHECK_REFUSED(module, size, cause)                                                         \
    do {                                                                                           \
        const char *refusal = unpack(module, size);                                                \
        if (!strstr(refusal, cause))                                                               \
            test_fail(__FILE__, __LINE__, "\"%s\" does not say \"%s\"", refusal, cause);           \
    } while (0)

static void put_word(uint8_t *at, uint32_t value)
{
    memcpy(at, &value, sizeof(value));
}

static size_t pack(enum packer packer, const void *data, size_t size)
{
    z_stream stream = {
        .next_in = (void *)data, .avail_in = size, .next_out = packed, .avail_out = PACKED_ROOM
    };
    size_t length = 0;

    if (packer == GZIP) {
        deflateInit2(&stream, 1, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY);
        CHECK_EQ(deflate(&stream, Z_FINISH), Z_STREAM_END);
        deflateEnd(&stream);
        return stream.total_out;
    }
    if (packer == ZSTD)
        return ZSTD_compress(packed, PACKED_ROOM, data, size, 1);
    if (packer == XZ) {
        CHECK(!lzma_easy_buffer_encode(0, LZMA_CHECK_CRC32, NULL, data, size, packed, &length,
                                       PACKED_ROOM));
        return length;
    }

    put_word(packed, 0x184c2102);
    length = 4;
    for (size_t at = 0; at < size; at += MIB(8)) {
        int block = LZ4_compress_default((const char *)data + at, (char *)packed + length + 4,
                                         MIN(size - at, MIB(8)), PACKED_ROOM - length - 4);

        put_word(packed + length, block);
        length += 4 + block;
    }
    return length;
}

static size_t make_bzimage(enum packer packer)
{
    size_t size = pack(packer, &elf, sizeof(elf));

    if (packer != GZIP) {
        put_word(packed + size, sizeof(elf));
        size += 4;
    }
    memcpy(image, "MZ", 2);
    image[0x1f1] = SETUP_SIZE / 512 - 1;
    memcpy(image + 0x202, "HdrS\x0f\x02", 6);
    put_word(image + 0x24c, size);
    return SETUP_SIZE + size;
}

static void check_loads(const void *module, size_t size)
{
    CHECK_STR(unpack(module, size), "");
    CHECK_EQ(kernel.elf.entry, BASE + MIB(16) + 8);
    CHECK_EQ(kernel.elf.end, BASE + MIB(16) + PAGE_SIZE);
    CHECK_STR(kernel.elf.segments[0].bytes, elf.text);
    unpack_release(&kernel);
    CHECK_EQ(frames_in_use, 0);
}

TEST(every_packing_loads_alone_and_in_a_bzimage)
{
    check_loads(&elf, sizeof(elf));
    for (enum packer packer = 0; packer < PACKERS; packer++) {
        check_loads(packed, pack(packer, &elf, sizeof(elf)));
        check_loads(image, make_bzimage(packer));
    }
}

TEST(a_kernel_larger_than_the_first_guess_loads)
{
    void *large = memcpy(calloc(1, MIB(17)), &elf, sizeof(elf));

    for (enum packer packer = 0; packer < PACKERS; packer++)
        check_loads(packed, pack(packer, large, MIB(17)));
    free(large);
}

TEST(a_cut_kernel_is_called_truncated)
{
    for (size_t size = 4; size < sizeof(elf); size++)
        CHECK_REFUSED(&elf, size, "truncated");
    for (enum packer packer = 0; packer < PACKERS; packer++) {
        size_t whole = make_bzimage(packer);

        CHECK_REFUSED(image, 0, "truncated");
        CHECK_REFUSED(image, 100, "truncated");
        CHECK_REFUSED(image, whole - 1, "truncated");
        CHECK_REFUSED(packed, (whole - SETUP_SIZE) / 2, "truncated");
    }
}

TEST(an_initrd_is_named_packed_or_not)
{
    const char cpio[] = "070701000000000000";

    CHECK_REFUSED(cpio, sizeof(cpio), "is an initrd");
    for (enum packer packer = 0; packer < PACKERS; packer++)
        CHECK_REFUSED(packed, pack(packer, cpio, sizeof(cpio)), "is an initrd");
}

TEST(other_refusals_name_their_cause)
{
    size_t size = make_bzimage(XZ);

    packed[60] ^= 1;
    CHECK_REFUSED(image, size, "xz data is corrupt");
    memcpy(packed, "BZh9", 4);
    CHECK_REFUSED(image, size, "packed with bzip2");
    CHECK_REFUSED("hello", 5, "is not an ELF file");

    real_heap_alloc_run(heap_free_frames() - MIB(8) / PAGE_SIZE);
    CHECK_REFUSED(packed, pack(GZIP, &elf, sizeof(elf)), "and 8 MiB are free");

    elf.notes[1].value = 0;
    CHECK_REFUSED(&elf, sizeof(elf), "entry point");
    elf.notes[1].header.n_descsz++;
    CHECK_REFUSED(&elf, sizeof(elf), "a note runs past its segment");
    elf.file.e_phnum = 1;
    CHECK_REFUSED(&elf, sizeof(elf), "not a Xen PV kernel");
    elf.file.e_ident[EI_CLASS] = ELFCLASS32;
    elf.file.e_machine = EM_386;
    CHECK_REFUSED(&elf, sizeof(elf), "32-bit");
}

static unsigned int accepted_kernels;

static bool lies_in(const void *bytes, size_t size, const void *block, size_t block_size)
{
    return bytes >= block && size <= block_size &&
           (size_t)((const char *)bytes - (const char *)block) <= block_size - size;
}

static void check_segments(const struct elf_kernel *found, const void *file, size_t size)
{
    CHECK(found->virt_base <= found->start && found->start <= found->entry);
    CHECK(found->entry < found->end);
    for (unsigned int i = 0; i < found->segment_count; i++) {
        const struct elf_segment *segment = &found->segments[i];

        CHECK(!segment->file_size || lies_in(segment->bytes, segment->file_size, file, size));
        CHECK(segment->file_size <= segment->memory_size && segment->address >= found->start);
        CHECK(segment->memory_size <= found->end - segment->address);
    }
}

/* The ELF file, and then often the bzImage around it, with its header and its packed bytes. */
void fuzz_run(void)
{
    const typeof(elf) intact = elf;
    struct elf_kernel found;
    char why[128];

    damage(&elf, sizeof(elf));
    if (elf_read_kernel(&elf, sizeof(elf), &found, why, sizeof(why)))
        check_segments(&found, &elf, sizeof(elf));
    else
        CHECK(why[0]);

    if (choose(8) == 0) {
        memset(image, 0, SETUP_SIZE);
        if (!frame_table)
            start_heap(MIB(1));

        size_t size = make_bzimage(choose(PACKERS));

        if (choose(2))
            damage(image + 0x1f0, 0x60);
        if (choose(2))
            damage(packed, size - SETUP_SIZE);
        if (!*unpack(image, rarely() ? choose_number() % size : size) && kernel.frames) {
            check_segments(&kernel.elf, mfn_to_virt(held_run), kernel.frames * PAGE_SIZE);
            accepted_kernels++;
        }
    }
    elf = intact;
}

TEST(a_damaged_elf_file_is_refused_or_stays_in_bounds)
{
    fuzz_seeded(8000, 100);
    CHECK(accepted_kernels > 100);
}
