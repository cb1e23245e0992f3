// What the readers of text share.
#ifndef CLI_TEXT_H
#define CLI_TEXT_H

#include <string.h>

#define DIGITS "0123456789"
#define SPACE " \t\r\n"

// At the start of the text.
static inline size_t count_digits(const char *text) {
    return strspn(text, DIGITS);
}

static inline const char *past_byte_order_mark(const char *text) {
    static const char mark[] = "\xEF\xBB\xBF";
    return strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
}

#endif
