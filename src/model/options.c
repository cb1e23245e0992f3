// Backend options: finding an option's specification, and bringing its value to the right type.
#include "base/errors.h"
#include "model/provider.h"
#include "os/text.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

// The option of `backend` that `name` ("cpu.threads") means, or NULL.
static const ulna_option_spec *find_spec(const ulna_backend *backend, const char *name) {
    const size_t length = strlen(backend->name);
    const bool is_ours = strncmp(name, backend->name, length) == 0 && name[length] == '.';
    for (size_t i = 0; is_ours && i < backend->option_count; i++) {
        if (strcmp(backend->options[i].initial.name, name + length + 1) == 0) {
            return &backend->options[i];
        }
    }
    return NULL;
}

static bool is_among(const char *text, const char *choices) {
    const size_t length = strlen(text);
    for (const char *choice = choices; *choice;) {
        const size_t end = strcspn(choice, "|");
        if (end == length && strncmp(choice, text, length) == 0) {
            return true;
        }
        choice += end + (choice[end] == '|');
    }
    return false;
}

static bool parse(const char *text, ulna_option *option) {
    char *end = (char *)text;
    errno = 0;
    switch (option->type) {
    case ULNA_OPTION_FLAG:
        option->value.flag = is_among(text, "true|on|yes|1");
        return option->value.flag || is_among(text, "false|off|no|0");
    case ULNA_OPTION_INTEGER:
        option->value.integer = strtoll(text, &end, 10);
        break;
    case ULNA_OPTION_REAL:
        option->value.real = ulna_parse_real(text, &end);
        break;
    default:
        break;
    }
    return end != text && !*end && errno != ERANGE;
}

static bool convert(const ulna_option_spec *spec, const ulna_option *given, ulna_option *value) {
    *value = spec->initial;
    if (given->type == ULNA_OPTION_TEXT && !given->value.text) {
        return false;
    }
    if (given->type == value->type) {
        value->value = given->value;
    } else if (given->type == ULNA_OPTION_INTEGER && value->type == ULNA_OPTION_REAL) {
        value->value.real = (double)given->value.integer;
    } else if (given->type != ULNA_OPTION_TEXT || !parse(given->value.text, value)) {
        return false;
    }
    if (value->type == ULNA_OPTION_INTEGER && (spec->min || spec->max)) {
        return value->value.integer >= spec->min && value->value.integer <= spec->max;
    }
    return value->type != ULNA_OPTION_TEXT || !spec->choices ||
           is_among(value->value.text, spec->choices);
}

static ulna_status refuse_value(const ulna_option_spec *spec, const ulna_option *given,
                                ulna_error *error) {
    static const char *const wanted[] = {"text", "true or false", "a whole number", "a number",
                                         "a pointer"};
    ulna_error_set(error, ULNA_INVALID_ARGUMENT, "option '%s' takes %s", given->name,
                   spec->choices ? spec->choices
                                 : wanted[(size_t)spec->initial.type % ULNA_COUNT_OF(wanted)]);
    if (spec->min || spec->max) {
        ulna_error_append(error, " from %lld to %lld", (long long)spec->min, (long long)spec->max);
    }
    if (given->type == ULNA_OPTION_TEXT && given->value.text) {
        ulna_error_append(error, ", not '%s'", given->value.text);
    }
    return ULNA_INVALID_ARGUMENT;
}

static ulna_status check_option(const ulna_runtime *runtime, const ulna_option *option,
                                ulna_error *error) {
    const char *dot = option->name ? strchr(option->name, '.') : NULL;
    if (!dot) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "option '%s' must be written as backend.key",
                         option->name ? option->name : "");
    }
    ulna_registered *backend = NULL;
    const ulna_bytes prefix = {option->name, (size_t)(dot - option->name)};
    ULNA_TRY(ulna_error_within(error, ulna_find_backend(runtime, prefix, &backend, error),
                               "option '%s'", option->name));
    const ulna_backend *table = &backend->table;
    const ulna_option_spec *spec = find_spec(table, option->name);
    if (!spec) {
        ulna_error_set(error, ULNA_INVALID_ARGUMENT, "there is no option '%s'; '%s' takes%s",
                       option->name, table->name, table->option_count ? "" : " none");
        for (size_t i = 0; i < table->option_count; i++) {
            ulna_error_append(error, "%s %s", i ? "," : "", table->options[i].initial.name);
        }
        return ULNA_INVALID_ARGUMENT;
    }
    ulna_option value;
    return convert(spec, option, &value) ? ULNA_OK : refuse_value(spec, option, error);
}

ulna_status ulna_check_options(const ulna_runtime *runtime, ulna_option_list options,
                               ulna_error *error) {
    for (size_t i = 0; i < options.count; i++) {
        ULNA_TRY(check_option(runtime, &options.items[i], error));
    }
    return ULNA_OK;
}

const ulna_option *ulna_option_values(const ulna_backend *backend, const ulna_option_list *lists,
                                      size_t list_count, ulna_arena *arena) {
    ulna_option *values = ULNA_NEW(arena, ulna_option, backend->option_count);
    for (size_t i = 0; values && i < backend->option_count; i++) {
        values[i] = backend->options[i].initial;
        for (const ulna_option_list *list = lists; list < lists + list_count; list++) {
            for (size_t j = 0; j < list->count; j++) {
                if (find_spec(backend, list->items[j].name) == &backend->options[i]) {
                    convert(&backend->options[i], &list->items[j], &values[i]);
                }
            }
        }
        if (values[i].type == ULNA_OPTION_TEXT) {
            values[i].value.text = ulna_arena_text(arena, values[i].value.text);
            values = values[i].value.text ? values : NULL;
        }
    }
    return values;
}
