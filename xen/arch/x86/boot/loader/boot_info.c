/* What the two versions of Multiboot share: command lines, modules and the screen. */
#include "arch/x86/boot/loader/boot_info.h"

#include "lib/string.h"

#define FRAMEBUFFER_RGB  1
#define FRAMEBUFFER_TEXT 2

#define TEXT_COLUMNS     80
#define TEXT_ROWS        25
#define TEXT_FONT_HEIGHT 16

#define LFB_SIZE_UNIT KIB(64)

static void set_text_screen(struct boot_info *info, unsigned int columns, unsigned int rows)
{
    info->screen.video_type = XEN_VGATYPE_TEXT_MODE_3;
    info->screen.u.text_mode_3.font_height = TEXT_FONT_HEIGHT;
    info->screen.u.text_mode_3.columns = columns;
    info->screen.u.text_mode_3.rows = rows;
}

static void set_linear_screen(struct boot_info *info, const struct multiboot_framebuffer *given)
{
    __typeof__(info->screen.u.vesa_lfb) *lfb = &info->screen.u.vesa_lfb;
    unsigned int colour_bits = given->red_size + given->green_size + given->blue_size;

    if (MAX(given->pitch, MAX(given->width, given->height)) > UINT16_MAX)
        return;

    info->screen.video_type = XEN_VGATYPE_VESA_LFB;
    lfb->width = given->width;
    lfb->height = given->height;
    lfb->bytes_per_line = given->pitch;
    lfb->bits_per_pixel = given->bits_per_pixel;
    lfb->lfb_base = given->address;
    lfb->ext_lfb_base = given->address >> 32;
    lfb->lfb_size = DIV_ROUND_UP((size_t)given->pitch * given->height, LFB_SIZE_UNIT);
    lfb->red_pos = given->red_position;
    lfb->red_size = given->red_size;
    lfb->green_pos = given->green_position;
    lfb->green_size = given->green_size;
    lfb->blue_pos = given->blue_position;
    lfb->blue_size = given->blue_size;

    if (given->bits_per_pixel > colour_bits) {
        lfb->rsvd_size = given->bits_per_pixel - colour_bits;
        lfb->rsvd_pos = lfb->red_pos && lfb->blue_pos ? 0 : colour_bits;
    }
}

void boot_info_set_screen(struct boot_info *info, const struct multiboot_framebuffer *given)
{
    memset(&info->screen, 0, sizeof(info->screen));

    if (given->type == FRAMEBUFFER_TEXT)
        set_text_screen(info, given->width, given->height);
    else if (given->type == FRAMEBUFFER_RGB)
        set_linear_screen(info, given);
}

void boot_info_add_module(struct boot_info *info, uint32_t start, uint32_t end, const char *line)
{
    if (info->module_count == MAX_MODULES)
        info->problem = "The boot loader gave more than 16 modules";
    else if (end < start)
        info->problem = "The boot loader gave a module that ends before it starts";
    else if (end > start && PAGE_OFFSET(start))
        info->problem = "The boot loader gave a module that does not start on a page";
    else
        info->modules[info->module_count++] = (struct boot_module){ start, end - start, line };
}

void boot_info_add_basic_memory(struct boot_info *info, uint32_t lower, uint32_t upper)
{
    memory_map_add(&info->memory, 0, KIB(lower), E820_RAM);
    memory_map_add(&info->memory, MIB(1), KIB(upper), E820_RAM);
}

/* GRUB 2 is the one loader that does not begin a command line with the file's name. */
static bool loader_passes_file_names(const char *name)
{
    const char *version = string_after(name, "GRUB ");

    return !version || version[0] == '0';
}

static const char *skip_blanks(const char *text)
{
    while (*text == ' ' || *text == '\t')
        text++;
    return text;
}

static const char *arguments_of(const struct boot_info *info, const char *line)
{
    line = skip_blanks(line);
    if (loader_passes_file_names(info->loader_name))
        line = skip_blanks(line + string_span_until(line, " \t"));
    return line;
}

/* A UEFI machine has no text mode, whatever the loader says. */
static void adapt_screen_to_uefi(struct dom0_vga_console_info *screen)
{
    if (screen->video_type == XEN_VGATYPE_VESA_LFB)
        screen->video_type = XEN_VGATYPE_EFI_LFB;
    else
        memset(screen, 0, sizeof(*screen));
}

void boot_info_read(uint32_t magic, paddr_t address, struct boot_info *info)
{
    info->loader_name = "an unnamed loader";
    info->command_line = "";
    set_text_screen(info, TEXT_COLUMNS, TEXT_ROWS);

    if (magic == MULTIBOOT1_MAGIC)
        multiboot1_read(address, info);
    else if (magic == MULTIBOOT2_MAGIC)
        multiboot2_read(address, info);
    else
        info->problem = "The boot loader speaks neither Multiboot 1 nor Multiboot 2";

    info->command_line = arguments_of(info, info->command_line);
    for (unsigned int i = 0; i < info->module_count; i++)
        info->modules[i].command_line = arguments_of(info, info->modules[i].command_line);

    if (info->efi_system_table)
        adapt_screen_to_uefi(&info->screen);

    if (info->memory.overflowed)
        info->problem = "The boot loader's memory map has more than 1024 entries";
    else if (info->memory.count == 0 && !info->problem)
        info->problem = "The boot loader gave no memory map";
}
