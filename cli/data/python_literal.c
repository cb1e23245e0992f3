#include "data/python_literal.h"

#include "memory.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

// Copies the string that starts at `from` in JSON's quotes. Returns what follows it.
static const char *requote(const char *from, char **to) {
    const char quote = *from++;
    *(*to)++ = '"';
    for (; *from && *from != quote; from++) {
        const bool is_escape = from[0] == '\\' && from[1];
        from += is_escape;
        if (*from == '"' || (is_escape && *from != '\'')) {
            *(*to)++ = '\\';
        }
        if (is_escape && *from == 'x') { // Python's \xa0 is JSON's \u00a0
            *to += sprintf(*to, "u00");
        } else {
            *(*to)++ = *from;
        }
    }
    *(*to)++ = '"';
    return from + (*from != '\0');
}

// Returns the length of Python's constant at `from`, or 0, and writes JSON's, which is as long.
static size_t respell(const char *from, char *to) {
    static const char *const words[][2] = {{"True", "true"}, {"False", "false"}, {"None", "null"}};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        const size_t length = strlen(words[i][0]);
        if (strncmp(from, words[i][0], length) == 0) {
            memcpy(to, words[i][1], length);
            return length;
        }
    }
    return 0;
}

// Python differs in its quotes and constants, in numbers as keys, and in a comma after the last
// item.
char *python_as_json(const char *from) {
    char *json = allocate_list(strlen(from) + 2, 2);
    for (char *to = json; *from;) {
        const size_t digits = count_digits(from);
        const size_t respelt = respell(from, to);
        if (respelt) {
            from += respelt;
            to += respelt;
        } else if (*from == '"' || *from == '\'') {
            from = requote(from, &to);
        } else if (digits) {
            const char *quote = from[digits] == ':' ? "\"" : "";
            to += sprintf(to, "%s%.*s%s", quote, (int)digits, from, quote);
            from += digits;
        } else {
            const bool is_spare = *from == ',' && strspn(from + 1 + strspn(from + 1, SPACE), "]}");
            *to++ = (char)(is_spare ? ' ' : *from);
            from++;
        }
    }
    return json;
}

json_t *json_from_python(const char *text) {
    char *json = python_as_json(text);
    json_t *root = json_loads(json, 0, NULL);
    free(json);
    return root;
}
