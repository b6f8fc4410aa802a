/* Finds a file in a cpio archive. No size in it is trusted. */
#include "lib/formats/cpio.h"

#include "lib/string.h"

#define CPIO_HEADER_SIZE 110
#define CPIO_FILE_SIZE   54
#define CPIO_NAME_SIZE   94

/* Eight hexadecimal digits. Anything else gives a size that fits nowhere. */
static size_t cpio_number(const uint8_t *digits)
{
    size_t value = 0;

    for (unsigned int i = 0; i < 8; i++) {
        unsigned int letter = digits[i] | 0x20;

        if (digits[i] >= '0' && digits[i] <= '9')
            value = value * 16 + digits[i] - '0';
        else if (letter >= 'a' && letter <= 'f')
            value = value * 16 + letter - 'a' + 10;
        else
            return BIT(48);
    }
    return value;
}

/* Goes on through archives that follow each other, as Debian puts one in front for each vendor. */
struct blob cpio_find_file(struct blob archive, const char *path)
{
    size_t offset = 0;

    while (blob_slice(archive, offset, CPIO_HEADER_SIZE).size) {
        if (!blob_word(archive, offset)) {
            offset += 4;
            continue;
        }

        uint8_t header[CPIO_HEADER_SIZE] = { 0 };

        blob_read(archive, offset, header, sizeof(header));
        if (memcmp(header, "070701", 6) != 0 && memcmp(header, "070702", 6) != 0)
            break;

        size_t name_size = cpio_number(header + CPIO_NAME_SIZE);
        size_t file_size = cpio_number(header + CPIO_FILE_SIZE);
        size_t file_offset = ALIGN_UP(offset + CPIO_HEADER_SIZE + name_size, 4);
        struct blob name = blob_slice(archive, offset + CPIO_HEADER_SIZE, name_size);

        if (blob_is(name, path, strlen(path) + 1))
            return blob_slice(archive, file_offset, file_size);
        offset = ALIGN_UP(file_offset + file_size, 4);
    }
    return EMPTY_BLOB;
}
