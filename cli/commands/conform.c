// ulna conform: tests a backend against `ref` on seeded networks, wherever it claims a layer.
#include "command.h"
#include "conform/trial.h"
#include "memory.h"
#include "records.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ulna/backend.h>

enum { USUAL_ROUNDS = 4, MOST_REPORTED = 3 }; // failures, for each case
enum { SECONDS_BETWEEN_NOTES = 3 };

static const encoding encodings[] = {
    {"float32", ULNA_FLOAT32},
    {"float16", ULNA_FLOAT16},
    {"bfloat16", ULNA_BFLOAT16},
    {"float64", ULNA_FLOAT64},
    {"qint8", ULNA_INT8, true, ULNA_INT8},
    {"quint8", ULNA_UINT8, true, ULNA_UINT8},
    {"qint16", ULNA_INT16, true, ULNA_INT8},
    {"int8", ULNA_INT8},
    {"uint8", ULNA_UINT8},
    {"int16", ULNA_INT16},
    {"int32", ULNA_INT32},
    {"int64", ULNA_INT64},
    {"bool", ULNA_BOOL},
    {"float32/qint8", ULNA_FLOAT32, false, ULNA_INT8},
    {"float32/qint4", ULNA_FLOAT32, false, ULNA_INT4},
};
enum { ENCODING_COUNT = sizeof encodings / sizeof *encodings };

typedef struct tally {
    const job *work;
    const test_case *tested;
    uint64_t networks, refused, failed;
    double error;
    json_t *failures;
    time_t *next_note;
} tally;

static void add_text(void *user, const char *text, size_t length) {
    char **whole = user;
    char *longer = format_text("%s%.*s", *whole, (int)length, text);
    free(*whole);
    *whole = longer;
}

static json_t *network_record(const ulna_network *network) {
    char *text = format_text("%s", "");
    ulna_network_print(network, add_text, &text);
    json_t *lines = json_array();
    for (const char *line = strtok(text, "\n"); line; line = strtok(NULL, "\n")) {
        append(lines, text_record(line));
    }
    free(text);
    return lines;
}

// A network depends only on its case, type, variant and round, so --only meets the same ones.
static uint64_t seed_for(const char *name, const char *type, int32_t variant, int64_t round) {
    char *words = format_text("%d %lld %s %s", variant, (long long)round, name, type);
    uint64_t seed = 14695981039346656037U; // FNV-1a
    for (const char *letter = words; *letter; letter++) {
        seed = (seed ^ (unsigned char)*letter) * 1099511628211U;
    }
    free(words);
    return seed;
}

// Rounds take turns at simplifying, and at leaving dimensions open.
static ulna_status try_network(tally *t, const encoding *type, int32_t variant, int64_t round,
                               ulna_error *error) {
    maker m = {NULL, type, seed_for(t->tested->name, type->name, variant, round), variant,
               round % 4 >= 2};
    const bool simplify = round % 2 == 0;
    ULNA_TRY(ulna_network_create(t->work->runtime, NULL, &m.network, error));
    ulna_add_output(m.network, ULNA_AUTO_ID, NULL, t->tested->make(&m));
    verdict result = {0};
    if (ulna_network_status(m.network, NULL) == ULNA_OK) {
        result = run_trial(t->work, &m, simplify, t->tested->is_concurrent);
    }
    t->networks += result.is_claimed;
    t->refused += result.is_refused;
    t->error = fmax(t->error, result.error);
    if (result.fault.status != ULNA_OK && ++t->failed <= MOST_REPORTED) {
        json_t *record = json_object();
        put_text(record, "case", t->tested->name);
        put_text(record, "type", type->name);
        put(record, "simplified", json_boolean(simplify));
        put_text(record, "message", result.fault.message);
        put(record, "network", network_record(m.network));
        append(t->failures, record);
    }
    ulna_network_free(m.network);
    return ULNA_OK;
}

// A stride that visits each of `count` places once, and keeps those visited so far evenly spread.
static uint64_t golden_stride(uint64_t count) {
    for (uint64_t stride = (uint64_t)(0.618 * (double)count);; stride++) {
        uint64_t divisor = count;
        for (uint64_t rest = stride; rest;) {
            const uint64_t remainder = divisor % rest;
            divisor = rest;
            rest = remainder;
        }
        if (divisor == 1) {
            return stride;
        }
    }
}

static void show_progress(const tally *t) {
    if (time(NULL) >= *t->next_note) {
        *t->next_note = time(NULL) + SECONDS_BETWEEN_NOTES;
        print_note("%s: %llu networks so far, %llu failed", t->tested->name,
                   (unsigned long long)t->networks, (unsigned long long)t->failed);
    }
}

// A case's networks are numbered by type, round and variant.
static ulna_status try_case(tally *t, json_t *record, ulna_error *error) {
    const arguments *given = t->work->given;
    const uint64_t variants = (uint64_t)t->tested->variants;
    const uint64_t per_type = variants * (uint64_t)(given->rounds ? given->rounds : USUAL_ROUNDS);
    const uint64_t count = per_type * ENCODING_COUNT;
    const uint64_t most = given->sample ? (uint64_t)given->sample : count;
    const uint64_t stride = given->sample ? golden_stride(count) : 1;
    bool is_claimed[ENCODING_COUNT] = {false};
    bool is_refused[ENCODING_COUNT] = {false};
    for (uint64_t i = 0, at = 0; i < count && t->networks < most; i++, at = (at + stride) % count) {
        const encoding *type = &encodings[at / per_type];
        const tally before = *t;
        if (t->tested->has_weights || type->is_quantized || !type->weights) {
            ULNA_TRY(try_network(t, type, (int32_t)(at % variants),
                                 (int64_t)(at % per_type / variants), error));
        }
        is_claimed[at / per_type] |= t->networks > before.networks;
        is_refused[at / per_type] |= t->refused > before.refused;
        show_progress(t);
    }
    json_t *types = json_array();
    json_t *partial_types = json_array();
    for (size_t i = 0; i < ENCODING_COUNT; i++) {
        if (is_claimed[i]) {
            append(types, text_record(encodings[i].name));
        }
        if (is_claimed[i] && is_refused[i]) {
            append(partial_types, text_record(encodings[i].name));
        }
    }
    put_text(record, "name", t->tested->name);
    put(record, "types", types);
    put(record, "partial_types", partial_types);
    put_count(record, "networks", t->networks);
    put_count(record, "failed", t->failed);
    put_number(record, "largest_error", t->error);
    return ULNA_OK;
}

static ulna_status try_cases(const job *work, json_t *cases, json_t *failures, ulna_error *error) {
    static const test_case *const lists[] = {arithmetic_cases, movement_cases, sequence_cases,
                                             statistics_cases, subgraph_cases, NULL};
    const char *only = work->given->only;
    time_t next_note = time(NULL) + SECONDS_BETWEEN_NOTES;
    for (const test_case *const *list = lists; *list; list++) {
        for (const test_case *each = *list; each->name; each++) {
            if (!only || strcmp(only, each->name) == 0) {
                json_t *record = json_object();
                append(cases, record);
                tally counts = {work, each, .failures = failures, .next_note = &next_note};
                ULNA_TRY(try_case(&counts, record, error));
            }
        }
    }
    return json_array_size(cases)
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                           "there is no case '%s'; a run without --only lists them", only);
}

static uint64_t total(const json_t *cases, const char *key) {
    uint64_t sum = 0;
    for (size_t i = 0; i < json_array_size(cases); i++) {
        sum += (uint64_t)get_number(json_array_get(cases, i), key);
    }
    return sum;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    const char *backend = work->given->operand;
    char device[sizeof(ulna_device){0}.identity] = "";
    if (work->given->backends) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "conform takes one backend, without --backends");
    }
    ULNA_TRY(ulna_runtime_probe(work->runtime, backend, work->options.backend_options,
                                work->options.backend_option_count, device, sizeof device, error));
    json_t *cases = json_array();
    json_t *failures = json_array();
    const ulna_status status = try_cases(work, cases, failures, error);
    const uint64_t networks = total(cases, "networks");
    const uint64_t failed = total(cases, "failed");
    put_text(result, "backend", backend);
    put_text(result, "device", device);
    put_count(result, "networks", networks);
    put_count(result, "failed", failed);
    put(result, "cases", cases);
    put(result, "failures", failures);
    if (status != ULNA_OK) {
        (void)json_object_clear(result);
        return status;
    }
    if (!networks) {
        return ULNA_FAIL(error, ULNA_UNSUPPORTED, "'%s' claimed no layer, so nothing was tested",
                         backend);
    }
    return failed ? ULNA_FAIL(error, ULNA_BACKEND_ERROR,
                              "'%s' differs from ref on %llu of %llu networks", backend,
                              (unsigned long long)failed, (unsigned long long)networks)
                  : ULNA_OK;
}

static void show(const json_t *result) {
    static const column columns[] = {{"case", "name"},
                                     {"networks", "networks", CELL_NUMBER},
                                     {"failed", "failed", CELL_NUMBER},
                                     {"largest error", "largest_error", CELL_NUMBER},
                                     {"types claimed", "types"},
                                     {0}};
    static const column totals[] = {{"backend", "backend"},
                                    {"device", "device"},
                                    {"networks", "networks", CELL_NUMBER},
                                    {"failed", "failed", CELL_NUMBER},
                                    {0}};
    const json_t *failures = json_object_get(result, "failures");
    print_table(columns, json_object_get(result, "cases"));
    for (size_t i = 0; i < json_array_size(failures); i++) {
        const json_t *failure = json_array_get(failures, i);
        const json_t *lines = json_object_get(failure, "network");
        print_gap(stdout);
        print_line(stdout, "%s, %s%s: %s", get_text(failure, "case"), get_text(failure, "type"),
                   json_is_true(json_object_get(failure, "simplified")) ? "" : ", not simplified",
                   get_text(failure, "message"));
        for (size_t line = 0; line < json_array_size(lines); line++) {
            print_line(stdout, "  %s", json_string_value(json_array_get(lines, line)));
        }
    }
    print_gap(stdout);
    print_fields(totals, result);
}

const command conform_command = {
    "conform", "BACKEND", "Test a backend against ref on all that it claims to support",
    {NULL},    execute,   show,
};
