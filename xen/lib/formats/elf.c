/*
 * Reads a PV kernel's program headers and Xen notes. The image may be damaged or unaligned, so
 * every structure is copied out through blob.h, and no sum of its numbers may wrap.
 */
#include "lib/formats/elf.h"
#include "lib/abi.h"
#include "lib/format.h"
#include "lib/formats/blob.h"
#include "lib/string.h"

#include <xen/elfnote.h>
#include <xen/features.h>

#define CLASS_32       1
#define CLASS_64       2
#define MACHINE_386    3
#define MACHINE_X86_64 62
#define SEGMENT_LOAD   1
#define SEGMENT_NOTE   4

struct file_header {
    uint8_t magic[4], class, identification[11];
    uint16_t type, machine;
    uint32_t version;
    uint64_t entry, segments_offset, sections_offset;
    uint32_t flags;
    uint16_t header_size, segment_size, segment_count;
    uint16_t section_size, section_count, section_names;
};

struct segment_header {
    uint32_t type, flags;
    uint64_t offset, virtual_address, physical_address, file_size, memory_size, alignment;
};

struct note_header {
    uint32_t name_size, value_size, type;
};

struct reader {
    struct blob image;
    struct elf_kernel *kernel;
    char *why;
    size_t why_size;

    /* The Xen notes by type, read as numbers. */
    unsigned long notes_present;
    uint64_t notes[XEN_ELFNOTE_MAX + 1];
};

static PRINTF_LIKE(2) bool refuse(struct reader *reader, const char *pattern, ...)
{
    va_list arguments;

    va_start(arguments, pattern);
    vformat(reader->why, reader->why_size, pattern, arguments);
    va_end(arguments);
    return false;
}

static bool holds(struct reader *reader, uint64_t offset, uint64_t size)
{
    uint64_t end;

    if (__builtin_add_overflow(offset, size, &end))
        return refuse(reader, "is a damaged ELF file: an offset overflows");
    if (end > reader->image.size)
        return refuse(reader, "is truncated: its ELF headers need %lu bytes, but it has %zu", end,
                      reader->image.size);
    return true;
}

static uint64_t note_or(const struct reader *reader, unsigned int type, uint64_t otherwise)
{
    return reader->notes_present & BIT(type) ? reader->notes[type] : otherwise;
}

static bool read_notes(struct reader *reader, struct blob notes)
{
    struct note_header note = { 0 };
    size_t size = notes.size;

    for (size_t at = 0; at + sizeof(note) <= size;) {
        blob_read(notes, at, &note, sizeof(note));

        size_t name_at = at + sizeof(note);
        size_t value_at = name_at + ALIGN_UP((size_t)note.name_size, 4);

        if (value_at + note.value_size > size)
            return refuse(reader, "is a damaged ELF file: a note runs past its segment");

        if (blob_is(blob_slice(notes, name_at, note.name_size), "Xen", sizeof("Xen")) &&
            note.type <= XEN_ELFNOTE_MAX) {
            uint64_t value = 0;

            blob_read(notes, value_at, &value, MIN(note.value_size, sizeof(value)));
            reader->notes[note.type] = value;
            reader->notes_present |= BIT(note.type);
        }
        at = value_at + ALIGN_UP((size_t)note.value_size, 4);
    }
    return true;
}

/* Leaves the physical address in place of the virtual one, which depends on the notes. */
static bool read_segment(struct reader *reader, const struct segment_header *header)
{
    struct elf_kernel *kernel = reader->kernel;

    if (header->type != SEGMENT_LOAD && header->type != SEGMENT_NOTE)
        return true;
    if (!holds(reader, header->offset, header->file_size))
        return false;

    struct blob contents = blob_slice(reader->image, header->offset, header->file_size);

    if (header->type == SEGMENT_NOTE)
        return read_notes(reader, contents);

    if (header->file_size > header->memory_size)
        return refuse(reader, "is a damaged ELF file: a segment is larger than its memory");
    if (!header->memory_size)
        return true;
    if (kernel->segment_count == ELF_MAX_SEGMENTS)
        return refuse(reader, "has more than %d loadable segments", ELF_MAX_SEGMENTS);

    kernel->segments[kernel->segment_count++] = (struct elf_segment){
        .bytes = contents.bytes,
        .file_size = contents.size,
        .memory_size = header->memory_size,
        .address = header->physical_address,
    };
    return true;
}

static bool read_headers(struct reader *reader, struct file_header *file)
{
    if (!elf_has_magic(reader->image.bytes, reader->image.size))
        return refuse(reader, "is not an ELF file");
    if (!holds(reader, 0, sizeof(*file)))
        return false;

    blob_read(reader->image, 0, file, sizeof(*file));
    if (file->class == CLASS_32 && file->machine == MACHINE_386)
        return refuse(reader, "is 32-bit, and only 64-bit PV kernels are supported");
    if (file->class != CLASS_64 || file->machine != MACHINE_X86_64)
        return refuse(reader, "is not for x86-64 (ELF class %u, machine %u)", file->class,
                      file->machine);
    if (file->segment_count && file->segment_size < sizeof(struct segment_header))
        return refuse(reader, "is a damaged ELF file: its program headers are too small");
    if (!holds(reader, file->segments_offset, (size_t)file->segment_count * file->segment_size))
        return false;

    for (size_t i = 0; i < file->segment_count; i++) {
        struct segment_header segment = { 0 };

        blob_read(reader->image, file->segments_offset + i * file->segment_size, &segment,
                  sizeof(segment));
        if (!read_segment(reader, &segment))
            return false;
    }
    return true;
}

static bool place_segments(struct reader *reader)
{
    struct elf_kernel *kernel = reader->kernel;
    uint64_t physical_base = note_or(reader, XEN_ELFNOTE_PADDR_OFFSET, 0);

    kernel->virt_base = note_or(reader, XEN_ELFNOTE_VIRT_BASE, 0);
    kernel->start = ~0UL;

    for (unsigned int i = 0; i < kernel->segment_count; i++) {
        struct elf_segment *segment = &kernel->segments[i];
        uint64_t offset, end;

        if (__builtin_sub_overflow(segment->address, physical_base, &offset) ||
            __builtin_add_overflow(kernel->virt_base, offset, &segment->address) ||
            __builtin_add_overflow(segment->address, segment->memory_size, &end))
            return refuse(reader, "has a segment outside the address space");
        kernel->start = MIN(kernel->start, segment->address);
        kernel->end = MAX(kernel->end, end);
    }
    return kernel->segment_count || refuse(reader, "has no loadable segment");
}

static bool is_loaded(const struct elf_kernel *kernel, unsigned long address, size_t size)
{
    return address >= kernel->start && address < kernel->end && size <= kernel->end - address;
}

bool elf_has_magic(const void *image, size_t size)
{
    return blob_is(blob_slice((struct blob){ image, size }, 0, 4), "\177ELF", 4);
}

bool elf_read_kernel(const void *image, size_t size, struct elf_kernel *kernel, char *why,
                     size_t why_size)
{
    struct reader reader = {
        .image = { image, size }, .kernel = kernel, .why = why, .why_size = why_size
    };
    struct file_header file = { 0 };

    string_copy(why, "", why_size);
    *kernel = (struct elf_kernel){ 0 };
    if (!read_headers(&reader, &file))
        return false;

    if (!reader.notes_present)
        return refuse(&reader, "is not a Xen PV kernel: it has no Xen ELF notes");
    if (reader.notes_present & BIT(XEN_ELFNOTE_PHYS32_ENTRY) &&
        !(reader.notes_present & BIT(XEN_ELFNOTE_ENTRY)))
        return refuse(&reader, "is not a Xen PV kernel: it has only a PVH entry point");
    if (!place_segments(&reader))
        return false;

    kernel->entry = note_or(&reader, XEN_ELFNOTE_ENTRY, file.entry);
    kernel->hypercall_page = note_or(&reader, XEN_ELFNOTE_HYPERCALL_PAGE, ELF_NO_ADDRESS);
    kernel->p2m_base = note_or(&reader, XEN_ELFNOTE_INIT_P2M, ELF_NO_ADDRESS);
    kernel->initrd_by_pfn = note_or(&reader, XEN_ELFNOTE_MOD_START_PFN, 0);
    kernel->refuses_dom0 =
        !(note_or(&reader, XEN_ELFNOTE_SUPPORTED_FEATURES, ~0UL) & BIT(XENFEAT_dom0));

    if (!is_loaded(kernel, kernel->entry, 1))
        return refuse(&reader, "has its entry point, %#lx, outside its segments", kernel->entry);
    if (kernel->hypercall_page != ELF_NO_ADDRESS &&
        (PAGE_OFFSET(kernel->hypercall_page) ||
         !is_loaded(kernel, kernel->hypercall_page, PAGE_SIZE)))
        return refuse(&reader, "has its hypercall page at a bad address, %#lx",
                      kernel->hypercall_page);
    return true;
}
