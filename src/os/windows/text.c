#include "os/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

// Not every version of Microsoft's C library has _strtod_l(), and the older one reads neither "inf"
// nor hexadecimal. So the point is changed to the locale's mark, for mingw-w64's strtod().
double ulna_parse_real(const char *text, char **end) {
    const char mark = *localeconv()->decimal_point;
    char copy[256];
    size_t length = 0;
    for (; text[length] && (text[length] != mark || mark == '.') && length < sizeof copy - 1;
         length++) {
        copy[length] = (char)(text[length] == '.' ? mark : text[length]);
    }
    copy[length] = '\0';
    char *rest = NULL;
    const double value = strtod(copy, &rest);
    *end = (char *)text + (rest - copy);
    return value;
}

bool ulna_contains_ignoring_case(const char *text, const char *part) {
    while (*text && _strnicmp(text, part, strlen(part)) != 0) {
        text++;
    }
    return *text || !*part;
}
