/* One call shape for Debian's four decompression libraries. */
#include "arch/x86/boot/unpack/decoders.h"

/* These keep the libraries' headers from asking for a C library's. */
#define LZMA_MANUAL_HEADERS
#define Z_SOLO

#include <lz4.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define LZ4_LEGACY_MAGIC 0x184c2102
#define LZ4_BLOCK_SIZE   MIB(8)

enum decode_result decode_gzip(struct bytes input, uint8_t *output, size_t *size)
{
    z_stream stream = { .next_in = (uint8_t *)input.start, .avail_in = input.size };

    stream.next_out = output;
    stream.avail_out = *size;
    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return DECODE_NO_MEMORY;

    int status = inflate(&stream, Z_FINISH);

    *size = stream.total_out;
    inflateEnd(&stream);

    if (status == Z_STREAM_END)
        return DECODE_DONE;
    if (status == Z_BUF_ERROR)
        return stream.avail_out ? DECODE_TRUNCATED : DECODE_NO_ROOM;
    return status == Z_MEM_ERROR ? DECODE_NO_MEMORY : DECODE_DAMAGED;
}

enum decode_result decode_xz(struct bytes input, uint8_t *output, size_t *size)
{
    lzma_stream stream = { .next_in = input.start, .avail_in = input.size };

    stream.next_out = output;
    stream.avail_out = *size;

    lzma_ret status = lzma_stream_decoder(&stream, UINT64_MAX, 0);

    while (status == LZMA_OK)
        status = lzma_code(&stream, LZMA_FINISH);
    *size = stream.total_out;
    lzma_end(&stream);

    if (status == LZMA_STREAM_END)
        return DECODE_DONE;
    if (status == LZMA_BUF_ERROR)
        return stream.avail_out ? DECODE_TRUNCATED : DECODE_NO_ROOM;
    if (status == LZMA_OPTIONS_ERROR)
        return DECODE_UNSUPPORTED;
    return status == LZMA_MEM_ERROR ? DECODE_NO_MEMORY : DECODE_DAMAGED;
}

/* The legacy frame is a list of sized blocks, with no end mark and no checksum. */
enum decode_result decode_lz4(struct bytes input, uint8_t *output, size_t *size)
{
    size_t at = 0, done = 0;

    /* Four last bytes are the size that Linux's build appends. */
    while (input.size - at > sizeof(uint32_t)) {
        uint32_t block = read_le32(input.start + at);
        size_t room = MIN(*size - done, LZ4_BLOCK_SIZE);

        at += sizeof(uint32_t);
        if (block == LZ4_LEGACY_MAGIC)
            continue;
        if (block > LZ4_COMPRESSBOUND(LZ4_BLOCK_SIZE))
            return DECODE_DAMAGED;
        if (block > input.size - at)
            return DECODE_TRUNCATED;

        int length = LZ4_decompress_safe((const char *)input.start + at, (char *)output + done,
                                         (int)block, (int)room);

        if (length < 0)
            return room < LZ4_BLOCK_SIZE ? DECODE_NO_ROOM : DECODE_DAMAGED;
        at += block;
        done += length;
    }
    *size = done;
    return DECODE_DONE;
}

enum decode_result decode_zstd(struct bytes input, uint8_t *output, size_t *size)
{
    size_t result = ZSTD_findFrameCompressedSize(input.start, input.size);

    if (!ZSTD_isError(result))
        result = ZSTD_decompress(output, *size, input.start, result);

    switch (ZSTD_getErrorCode(result)) {
    case ZSTD_error_no_error:
        *size = result;
        return DECODE_DONE;
    case ZSTD_error_dstSize_tooSmall:
        return DECODE_NO_ROOM;
    case ZSTD_error_memory_allocation:
        return DECODE_NO_MEMORY;
    case ZSTD_error_srcSize_wrong:
        return DECODE_TRUNCATED;
    default:
        return DECODE_DAMAGED;
    }
}
