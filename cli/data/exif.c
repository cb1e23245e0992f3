#include "data/exif.h"

#include "memory.h"

#include <ctype.h>
#include <libexif/exif-data.h>
#include <stb_image.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_EXIF_BYTES = 1 << 16, // as in a JPEG; libexif reads no further
    MOST_PROFILE_BYTES = 1 << 20,
    PNG_SIGNATURE_SIZE = 8,
    CHUNK_HEADER_SIZE = 8, // its length and its type
    CHUNK_CHECKSUM_SIZE = 4,
};

static const char exif_marker[6] = "Exif";
static const char profile_keyword[] = "Raw profile type exif";

// This and the next three give 0 if there is no orientation.
static int from_jpeg_or_marked(const void *bytes, size_t size) {
    ExifData *exif = exif_data_new_from_data(bytes, (unsigned)size);
    if (!exif) {
        return 0;
    }
    const ExifEntry *entry = exif_content_get_entry(exif->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
    const int orientation = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= 2
                                ? exif_get_short(entry->data, exif_data_get_byte_order(exif))
                                : 0;
    exif_data_unref(exif);
    return orientation <= 8 ? orientation : 0;
}

// A PNG should leave the marker out, but some programs keep it.
static int from_block(const char *bytes, size_t size) {
    size = size < MOST_EXIF_BYTES ? size : MOST_EXIF_BYTES;
    if (size >= sizeof exif_marker && memcmp(bytes, exif_marker, sizeof exif_marker) == 0) {
        return from_jpeg_or_marked(bytes, size);
    }
    char *marked = allocate(sizeof exif_marker + size);
    memcpy(marked, exif_marker, sizeof exif_marker);
    memcpy(marked + sizeof exif_marker, bytes, size);
    const int orientation = from_jpeg_or_marked(marked, sizeof exif_marker + size);
    free(marked);
    return orientation;
}

// What ImageMagick and Exiv2 wrote before PNG had a chunk for EXIF: three lines of heading, then
// the block in hexadecimal.
static int from_profile(const char *text, size_t size) {
    char *block = allocate((size / 2) + 1);
    size_t digits = 0;
    for (size_t i = 0, lines = 0; i < size; i++) {
        lines += text[i] == '\n';
        if (lines >= 3 && isxdigit((unsigned char)text[i])) {
            const long digit = strtol((const char[]){text[i], '\0'}, NULL, 16);
            block[digits / 2] = (char)((block[digits / 2] * 16) + digit);
            digits++;
        }
    }
    const int orientation = from_block(block, digits / 2);
    free(block);
    return orientation;
}

// A text chunk's keyword is followed by its text; in a zTXt chunk, by a method and the packed text.
static int from_text_chunk(const char *text, size_t size, bool is_packed) {
    if (!is_packed) {
        return from_profile(text, size);
    }
    char *plain = allocate(MOST_PROFILE_BYTES);
    const int length = stbi_zlib_decode_buffer(plain, MOST_PROFILE_BYTES, text + 1, (int)size - 1);
    const int orientation = length > 0 ? from_profile(plain, (size_t)length) : 0;
    free(plain);
    return orientation;
}

static int from_png(const file_content *file) {
    int in_profile = 0;
    bool has_profile = false;
    for (size_t at = PNG_SIGNATURE_SIZE; at + CHUNK_HEADER_SIZE <= file->size;) {
        const size_t size =
            exif_get_long((const uint8_t *)file->bytes + at, EXIF_BYTE_ORDER_MOTOROLA);
        const char *type = file->bytes + at + 4;
        const char *data = file->bytes + at + CHUNK_HEADER_SIZE;
        if (size > file->size - at - CHUNK_HEADER_SIZE || memcmp(type, "IEND", 4) == 0) {
            break;
        }
        if (memcmp(type, "eXIf", 4) == 0) {
            return from_block(data, size);
        }
        const bool is_packed = memcmp(type, "zTXt", 4) == 0;
        if (!has_profile && (is_packed || memcmp(type, "tEXt", 4) == 0) &&
            size > sizeof profile_keyword && strcmp(data, profile_keyword) == 0) {
            has_profile = true;
            in_profile = from_text_chunk(data + sizeof profile_keyword,
                                         size - sizeof profile_keyword, is_packed);
        }
        at += CHUNK_HEADER_SIZE + size + CHUNK_CHECKSUM_SIZE;
    }
    return in_profile;
}

int exif_orientation(const file_content *file) {
    const int orientation = file_starts_with(file, "\x89PNG")
                                ? from_png(file)
                                : from_jpeg_or_marked(file->bytes, file->size);
    return orientation ? orientation : 1;
}

int exif_block_orientation(const char *bytes, size_t size) {
    const int orientation = from_block(bytes, size);
    return orientation ? orientation : 1;
}
