#include "os/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

double ulna_parse_real(const char *text, char **end) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) {
        *end = (char *)text; // nothing was read
        return 0;
    }
    const double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

bool ulna_contains_ignoring_case(const char *text, const char *part) {
    return strcasestr(text, part) != NULL;
}
