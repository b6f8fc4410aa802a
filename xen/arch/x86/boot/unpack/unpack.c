/*
 * Finds the ELF kernel in the first boot module, under a bzImage's header and any packing. Nothing
 * is read beyond the module, and each refusal says what the module is.
 */
#include "arch/x86/boot/unpack/unpack.h"
#include "arch/x86/boot/unpack/decoders.h"
#include "common/mem/heap.h"
#include "lib/assert.h"
#include "lib/string.h"

#define MODULE "The dom0 kernel (the first module) "

/* Offsets in Linux's boot header. */
#define BZ_SETUP_SECTORS  0x1f1
#define BZ_MAGIC          0x202
#define BZ_VERSION        0x206
#define BZ_PAYLOAD_OFFSET 0x248
#define BZ_PAYLOAD_SIZE   0x24c
#define BZ_HEADER_END     0x250

#define BZ_FIRST_WITH_PAYLOAD 0x208
#define SECTOR_SIZE           512UL

#define MAX_SIZE    GIB(2)  /* of a block to decode into */
#define FIRST_GUESS MIB(16) /* of an unpacked size that nothing states */
#define MAX_LAYERS  2       /* a packed bzImage */

struct packing {
    const char *name, *magic;
    enum decode_result (*decode)(struct bytes input, uint8_t *output, size_t *size);
};

static const struct packing packings[] = {
    { "gzip", "\x1f\x8b", decode_gzip },
    { "xz", "\xfd\x37zXZ", decode_xz },
    { "lz4", "\x02\x21\x4c\x18", decode_lz4 },
    { "zstd", "\x28\xb5\x2f\xfd", decode_zstd },
    { "bzip2", "BZh", NULL },
    { "lzma", "\x5d", NULL },
    { "lzo", "\x89LZO", NULL },
    { "lz4's newer frame format (use lz4 -l)", "\x04\x22\x4d\x18", NULL },
};

static bool has_at(struct bytes data, size_t offset, const char *magic)
{
    return data.size >= offset + strlen(magic) &&
           !memcmp(data.start + offset, magic, strlen(magic));
}

static void refuse_initrd(struct bytes data)
{
    if (has_at(data, 0, "07070"))
        panic(MODULE "is an initrd: the kernel must come first, and the initrd after it");
}

static struct bytes bzimage_payload(struct bytes image)
{
    if (image.size < BZ_HEADER_END)
        panic(MODULE "is a truncated bzImage: it has %zu bytes, and its header alone needs %d",
              image.size, BZ_HEADER_END);
    if ((uint16_t)read_le32(image.start + BZ_VERSION) < BZ_FIRST_WITH_PAYLOAD)
        panic(MODULE "is not a Xen PV kernel: it is a bzImage with a boot protocol before 2.08");

    size_t setup_sectors = image.start[BZ_SETUP_SECTORS] ? image.start[BZ_SETUP_SECTORS] : 4;
    size_t offset = (setup_sectors + 1) * SECTOR_SIZE + read_le32(image.start + BZ_PAYLOAD_OFFSET);
    size_t size = read_le32(image.start + BZ_PAYLOAD_SIZE);

    if (offset + size > image.size)
        panic(MODULE "is a truncated bzImage: it has %zu bytes, and its header asks for %zu",
              image.size, offset + size);
    if (size < sizeof(uint32_t))
        panic(MODULE "is not a Xen PV kernel: it is a bzImage with no payload");
    return (struct bytes){ image.start + offset, size };
}

static const struct packing *find_packing(struct bytes data)
{
    for (size_t i = 0; i < ARRAY_SIZE(packings); i++) {
        if (!has_at(data, 0, packings[i].magic))
            continue;
        if (!packings[i].decode)
            panic(MODULE "is packed with %s; only gzip, xz, lz4 and zstd are supported",
                  packings[i].name);
        return &packings[i];
    }

    if (has_at(data, 0, "MZ") && data.size < BZ_HEADER_END)
        panic(MODULE "looks like a truncated bzImage: it has only %zu bytes", data.size);
    if (has_at(data, 0, "MZ"))
        panic(MODULE "is an EFI program, not an ELF file or a bzImage");
    panic(MODULE "is not an ELF file, a bzImage or a known packing of one (%zu bytes)", data.size);
}

static NORETURN void refuse_packed(const struct packing *packing, struct bytes input,
                                   enum decode_result result)
{
    if (result == DECODE_TRUNCATED)
        panic(MODULE "is truncated: its %s data ends early, after %zu bytes", packing->name,
              input.size);
    if (result == DECODE_NO_MEMORY)
        panic(MODULE "cannot be unpacked: %s needs more working memory than the %lu MiB left",
              packing->name, heap_free_frames() * PAGE_SIZE / MIB(1));
    if (result == DECODE_UNSUPPORTED)
        panic(MODULE "uses %s options that are not supported", packing->name);
    panic(MODULE "is damaged: its %s data is corrupt", packing->name);
}

/* Decodes into ever larger blocks, from the guessed size on. Replaces the kernel's frames. */
static struct bytes unpack_layer(struct bytes input, size_t guess, struct unpacked_kernel *kernel)
{
    const struct packing *packing = find_packing(input);

    for (unsigned long frames = guess / PAGE_SIZE + 1; frames * PAGE_SIZE <= MAX_SIZE;
         frames *= 2) {
        size_t size = frames * PAGE_SIZE;
        mfn_t first = heap_alloc_run(frames);

        if (mfn_is_invalid(first))
            panic(MODULE "needs %lu MiB in one piece to be unpacked, and %lu MiB are free in all",
                  DIV_ROUND_UP(size, MIB(1)), heap_free_frames() * PAGE_SIZE / MIB(1));

        /* The frames are not scrubbed, and this one is read even if nothing is decoded. */
        memset(mfn_to_virt(first), 0, PAGE_SIZE);

        decoders_begin();
        enum decode_result result = packing->decode(input, mfn_to_virt(first), &size);
        decoders_end();

        refuse_initrd((struct bytes){ mfn_to_virt(first), PAGE_SIZE });
        if (result == DECODE_DONE) {
            unpack_release(kernel);
            kernel->first_frame = first;
            kernel->frames = DIV_ROUND_UP(size, PAGE_SIZE);
            heap_free_run(mfn_add(first, kernel->frames), frames - kernel->frames);
            return (struct bytes){ mfn_to_virt(first), size };
        }
        heap_free_run(first, frames);
        if (result != DECODE_NO_ROOM)
            refuse_packed(packing, input, result);
    }
    panic(MODULE "unpacks to more than %lu MiB", MAX_SIZE / 2 / MIB(1));
}

/* Linux's build ends a payload with its unpacked size. */
static size_t guess_size(struct bytes payload)
{
    size_t stated = read_le32(payload.start + payload.size - sizeof(uint32_t));

    return stated < MAX_SIZE / 2 ? stated : FIRST_GUESS;
}

void unpack_kernel(const void *module, size_t size, struct unpacked_kernel *kernel)
{
    struct bytes data = { module, size };
    char why[128];

    *kernel = (struct unpacked_kernel){ 0 };
    if (!size)
        panic(MODULE "is truncated: it has 0 bytes");
    refuse_initrd(data);

    for (unsigned int i = 0; i < MAX_LAYERS && !elf_has_magic(data.start, data.size); i++) {
        size_t guess = FIRST_GUESS;

        if (has_at(data, BZ_MAGIC, "HdrS")) {
            data = bzimage_payload(data);
            guess = guess_size(data);
        }
        if (!elf_has_magic(data.start, data.size))
            data = unpack_layer(data, guess, kernel);
    }

    if (!elf_read_kernel(data.start, data.size, &kernel->elf, why, sizeof(why)))
        panic(MODULE "%s", why);
}

void unpack_release(struct unpacked_kernel *kernel)
{
    heap_free_run(kernel->first_frame, kernel->frames);
    kernel->frames = 0;
}
