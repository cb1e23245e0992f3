// ulna backends: each backend, what it would run on here, and its options.
#include "command.h"
#include "memory.h"
#include "records.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <ulna/backend.h>

static json_t *describe_default(const ulna_option *initial) {
    switch (initial->type) {
    case ULNA_OPTION_TEXT:
        return text_record(initial->value.text);
    case ULNA_OPTION_FLAG:
        return json_boolean(initial->value.flag);
    case ULNA_OPTION_INTEGER:
        return json_integer(initial->value.integer);
    case ULNA_OPTION_REAL:
        return number_record(initial->value.real);
    default:
        return json_null();
    }
}

static json_t *split_choices(const char *choices) {
    json_t *list = json_array();
    char *copy = format_text("%s", choices);
    for (const char *choice = strtok(copy, "|"); choice; choice = strtok(NULL, "|")) {
        append(list, text_record(choice));
    }
    free(copy);
    return list;
}

static json_t *describe_option(const ulna_backend *backend, const ulna_option_spec *spec) {
    static const char *const types[] = {"text", "flag", "integer", "real", "pointer"};
    const size_t type = spec->initial.type;
    char *name = format_text("%s.%s", backend->name, spec->initial.name);
    json_t *record = json_object();
    put_text(record, "name", name);
    put_text(record, "type", type < sizeof types / sizeof *types ? types[type] : NULL);
    put(record, "default", describe_default(&spec->initial));
    put(record, "choices", spec->choices ? split_choices(spec->choices) : json_null());
    if (spec->min || spec->max) {
        put(record, "min", json_integer(spec->min));
        put(record, "max", json_integer(spec->max));
    }
    put_text(record, "help", spec->help);
    free(name);
    return record;
}

static ulna_status describe_backend(const job *work, const ulna_backend *backend, json_t *record,
                                    ulna_error *error) {
    char device[sizeof(ulna_device){0}.identity] = "";
    const ulna_status status =
        ulna_runtime_probe(work->runtime, backend->name, work->options.backend_options,
                           work->options.backend_option_count, device, sizeof device, error);
    json_t *options = json_array();
    for (size_t i = 0; i < backend->option_count; i++) {
        append(options, describe_option(backend, &backend->options[i]));
    }
    put_text(record, "name", backend->name);
    put_text(record, "description", backend->description);
    put(record, "available", json_boolean(status == ULNA_OK));
    put_text(record, "device", status == ULNA_OK ? device : NULL);
    put_text(record, "reason", status == ULNA_OK ? NULL : error->message);
    put(record, "options", options);
    return status == ULNA_INVALID_ARGUMENT ? status : ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    json_t *backends = json_array();
    const ulna_backend *backend = NULL;
    for (size_t i = 0; (backend = ulna_runtime_backend(work->runtime, i)); i++) {
        json_t *record = json_object();
        append(backends, record);
        if (describe_backend(work, backend, record, error) != ULNA_OK) {
            json_decref(backends);
            return ULNA_INVALID_ARGUMENT;
        }
    }
    put(result, "backends", backends);
    return ULNA_OK;
}

static void show(const json_t *result) {
    static const column state[] = {{"  device", "device"}, {"  not available", "reason"}, {0}};
    static const column options[] = {{"option", "name"},     {"type", "type"},
                                     {"default", "default"}, {"choices", "choices"},
                                     {"meaning", "help"},    {0}};
    const json_t *backends = json_object_get(result, "backends");
    json_t *all_options = json_array();
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *backend = json_array_get(backends, i);
        print_line(stdout, "%-18s%s", get_text(backend, "name"), get_text(backend, "description"));
        print_fields(state, backend);
        (void)json_array_extend(all_options, json_object_get(backend, "options"));
    }
    print_gap(stdout);
    print_table(options, all_options);
    json_decref(all_options);
}

const command backends_command = {
    "backends", NULL,    "List the backends, their devices on this machine and their options",
    {NULL},     execute, show,
};
