// Names from a model are arbitrary bytes. These make them safe to hand on; free() the result.
#ifndef CLI_ESCAPE_H
#define CLI_ESCAPE_H

#include <stdbool.h>

// Whether a byte of UTF-8 is one of those after a character's first.
static inline bool continues_character(char byte) {
    return ((unsigned char)byte & 0xC0) == 0x80;
}

// Writes each byte that is not part of valid UTF-8 as \xNN.
char *escape_invalid(const char *text);

// The same, and also every character that a terminal would obey instead of showing.
char *escape_for_terminal(const char *text);

#endif
