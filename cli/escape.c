// Escaping. It relies on the UTF-8 locale that main() sets.
#include "escape.h"

#include "memory.h"

#include <string.h>
#include <wchar.h>
#include <wctype.h>

static bool is_unicode(wchar_t c) {
    return c <= 0x10FFFF && (c < 0xD800 || c > 0xDFFF);
}

static bool is_visible(wchar_t c) {
    const bool turns_text_round = (c >= 0x202A && c <= 0x202E) || (c >= 0x2066 && c <= 0x2069);
    return iswprint((wint_t)c) && !turns_text_round;
}

static char *escape(const char *text, bool (*keep)(wchar_t)) {
    size_t left = strlen(text);
    char *escaped = allocate_list(left + 1, 4);
    for (char *end = escaped; left > 0;) {
        mbstate_t state = {0};
        wchar_t character = 0;
        size_t length = mbrtowc(&character, text, left, &state);
        if (length <= left && keep(character)) {
            memcpy(end, text, length);
            end += length;
        } else {
            length = 1;
            end += sprintf(end, "\\x%02x", (unsigned char)*text);
        }
        text += length;
        left -= length;
    }
    return escaped;
}

char *escape_invalid(const char *text) {
    return escape(text, is_unicode);
}

char *escape_for_terminal(const char *text) {
    return escape(text, is_visible);
}
