#include "inspect/text.h"

#include <string.h>

void ulna_put(const ulna_text *text, const char *format, ...) {
    char piece[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(piece, sizeof piece, format, arguments);
    va_end(arguments);
    text->write(text->user, piece, strlen(piece));
}

// The length of the printable UTF-8 character at `bytes`, or 0.
static size_t printable_length(const unsigned char *bytes) {
    static const uint32_t smallest[] = {0, 0x20, 0xA0, 0x800, 0x10000};
    const size_t ones = (size_t)__builtin_clz(~((unsigned)bytes[0] << 24));
    const size_t length = ones ? ones : 1;
    if (ones == 1 || ones > 4) {
        return 0;
    }
    uint32_t code = bytes[0] & (0x7FU >> ones);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80) {
            return 0;
        }
        code = (code << 6) | (bytes[i] & 0x3FU);
    }
    const bool is_character = code != 0x7F && code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
    return code >= smallest[length] && is_character ? length : 0;
}

void ulna_put_name(const ulna_text *text, const char *name, bool for_dot) {
    while (*name) {
        const size_t length = printable_length((const unsigned char *)name);
        if (!length) {
            ulna_put(text, for_dot ? "\\\\x%02x" : "\\x%02x", (unsigned char)*name);
        } else if (for_dot && strchr("\"\\&", *name)) {
            ulna_put(text, *name == '&' ? "&amp;" : "\\%c", *name);
        } else {
            text->write(text->user, name, length);
        }
        name += length ? length : 1;
    }
}
