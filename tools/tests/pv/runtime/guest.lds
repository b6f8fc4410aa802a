/*
 * The guest's layout.  Nothing before .bss is ever written, so dom0 builds a domU by copying its
 * own image, and a function has the same address in every domain.
 */
ENTRY(guest_start)

PHDRS
{
    image PT_LOAD FLAGS(7);
    notes PT_NOTE;
}

SECTIONS
{
    . = 0xffffffff80000000;
    image_start = .;
    .text : AT(0) { *(.text.pages) *(.text .text.*) } :image
    .note : { *(.note.Xen) } :image :notes
    .rodata : {
        *(.rodata .rodata.*)
        . = ALIGN(8);
        tests_start = .;
        KEEP(*(.tests))
        tests_end = .;
    } :image
    .data : { *(.data .data.*) }
    ASSERT(SIZEOF(.data) == 0, "a variable has an initial value: make it const or set it in code")

    . = ALIGN(4096);
    bss_start = .;
    .bss : { *(.bss .bss.* COMMON) }
    . = ALIGN(4096);
    image_end = .;

    /DISCARD/ : { *(.comment .note.* .eh_frame) }
}
