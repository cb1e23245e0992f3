// The functions on text that each system's C library spells in its own way.
#ifndef ULNA_OS_TEXT_H
#define ULNA_OS_TEXT_H

#include <stdbool.h>

// As strtod(), but the decimal mark is a point whatever the program's locale.
double ulna_parse_real(const char *text, char **end);

bool ulna_contains_ignoring_case(const char *text, const char *part);

#endif
