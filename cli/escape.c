#include "escape.h"

#include "memory.h"

#include <string.h>

// The bytes in the character of UTF-8 that `text` begins with, or 0 if it begins with none.
static size_t decode(const char *text, uint32_t *character) {
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000}; // by length
    const unsigned char first = (unsigned char)*text;
    *character = first;
    if (first < 0x80) {
        return 1;
    }
    if (first < 0xC0 || first >= 0xF8) {
        return 0;
    }
    const size_t length = 2 + (size_t)(first >= 0xE0) + (size_t)(first >= 0xF0);
    uint32_t c = first & (0x7FU >> length);
    for (size_t i = 1; i < length; i++) {
        if (!continues_character(text[i])) {
            return 0;
        }
        c = (c << 6) | (text[i] & 0x3FU);
    }
    *character = c;
    return c >= least[length] && c <= 0x10FFFF && (c < 0xD800 || c > 0xDFFF) ? length : 0;
}

static bool is_visible(uint32_t c) {
    const bool is_control = c < 0x20 || (c >= 0x7F && c < 0xA0);
    const bool breaks_line = c == 0x2028 || c == 0x2029;
    const bool turns_text_round = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return !is_control && !breaks_line && !turns_text_round;
}

static char *escape(const char *text, bool is_for_terminal) {
    char *escaped = allocate_list(strlen(text) + 1, 4);
    for (char *end = escaped; *text;) {
        uint32_t character = 0;
        const size_t length = decode(text, &character);
        if (length && (!is_for_terminal || is_visible(character))) {
            memcpy(end, text, length);
            end += length;
            text += length;
        } else {
            end += sprintf(end, "\\x%02x", (unsigned char)*text++);
        }
    }
    return escaped;
}

char *escape_invalid(const char *text) {
    return escape(text, false);
}

char *escape_for_terminal(const char *text) {
    return escape(text, true);
}
