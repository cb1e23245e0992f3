// From flags to the library's options, and from a file to a session.
#include "job.h"

#include "frames.h"
#include "memory.h"
#include "system/system.h"
#include "terminal.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

static void print_warning(void *user, ulna_severity severity, const char *message) {
    (void)user;
    if (severity == ULNA_SEVERITY_WARNING) {
        print_message("warning", message);
    }
}

static ulna_status parse_precision(const char *text, ulna_precision *precision, ulna_error *error) {
    static const char *const names[] = {[ULNA_PRECISION_FP32] = "fp32",
                                        [ULNA_PRECISION_FP16] = "fp16",
                                        [ULNA_PRECISION_BF16] = "bf16"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (strcmp(text, names[i]) == 0) {
            *precision = (ulna_precision)i;
            return ULNA_OK;
        }
    }
    return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--precision needs fp32, fp16 or bf16, not '%s'",
                     text);
}

// Sizes between 'x' or ',', perhaps in brackets, as shapes are shown. No sizes make a scalar.
static bool parse_sizes(const char *text, ulna_shape *shape) {
    const char *ending = *text == '[' ? "]" : "";
    text += strlen(ending);
    while (*text && *text != ']' && shape->rank < ULNA_MAX_RANK) {
        if (shape->rank > 0 && !strchr("x,", *text++)) {
            return false;
        }
        const size_t digits = count_digits(text);
        const size_t open = strncmp(text, "-1", 2) == 0 ? 2 : *text == '?';
        if (!open && (digits == 0 || digits > 18)) {
            return false;
        }
        shape->dims[shape->rank++] = digits ? strtoll(text, NULL, 10) : ULNA_UNKNOWN;
        text += digits + open;
    }
    return strcmp(text, ending) == 0;
}

static ulna_status parse_shapes(const word_list *words, ulna_model_options *options,
                                ulna_error *error) {
    ulna_input_shape *shapes = allocate_list(words->count, sizeof *shapes);
    options->input_shapes = shapes;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const char *equals = strrchr(word, '=');
        if (!equals || !parse_sizes(equals + 1, &shapes[i].shape)) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "--shape needs an input's name and up to %d sizes, as in "
                             "input=1x3x224x224, not '%s'",
                             ULNA_MAX_RANK, word);
        }
        shapes[options->input_shape_count++].name = format_text("%.*s", (int)(equals - word), word);
    }
    return ULNA_OK;
}

static ulna_status parse_options(const arguments *given, ulna_model_options *options,
                                 ulna_error *error) {
    ulna_option *next = allocate_list(given->options.count + 1, sizeof *next);
    options->backend_options = next;
    if (given->threads) {
        next[options->backend_option_count++] = (ulna_option){
            format_text("cpu.threads"), ULNA_OPTION_INTEGER, {.integer = given->threads}};
    }
    for (size_t i = 0; i < given->options.count; i++) {
        const char *word = given->options.items[i];
        const char *equals = strchr(word, '=');
        if (!equals) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                             "--option needs BACKEND.KEY=VALUE, as in cpu.threads=2, not '%s'",
                             word);
        }
        next[options->backend_option_count++] =
            (ulna_option){format_text("%.*s", (int)(equals - word), word),
                          ULNA_OPTION_TEXT,
                          {.text = equals + 1}};
    }
    return ULNA_OK;
}

static ulna_status parse_states(const arguments *given, ulna_model_options *options,
                                ulna_error *error) {
    for (size_t i = 0; i < given->states.count; i++) {
        char *earlier = (char *)options->states;
        options->states =
            format_text("%s%s%s", i ? earlier : "", i ? "," : "", given->states.items[i]);
        free(earlier);
    }
    if (given->state_type && strcmp(given->state_type, "float16") != 0) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "--state-type must be float16, not '%s'",
                         given->state_type);
    }
    options->state_type = given->state_type ? ULNA_FLOAT16 : (ulna_type)0;
    return ULNA_OK;
}

ulna_status job_start(job *work, ulna_error *error) {
    const arguments *given = work->given;
    work->options = (ulna_model_options){
        .backends = given->backends,
        .exclusions = given->exclusions.items,
        .exclusion_count = given->exclusions.count,
        .no_simplify = given->no_simplify,
        .keep_mapped = given->keep_mapped,
        .cache_folder = given->cache,
        .on_message = print_warning,
        .last_token = given->last_token,
    };
    if (given->precision) {
        ULNA_TRY(parse_precision(given->precision, &work->options.precision, error));
    }
    ULNA_TRY(parse_shapes(&given->shapes, &work->options, error));
    ULNA_TRY(parse_states(given, &work->options, error));
    ULNA_TRY(parse_options(given, &work->options, error));
    ULNA_TRY(ulna_runtime_create(&given->limits.runtime, &work->runtime, error));
    for (size_t i = 0; i < given->plugins.count; i++) {
        ULNA_TRY(
            blame_data(ulna_runtime_load_plugin(work->runtime, given->plugins.items[i], error)));
    }
    return ULNA_OK;
}

void job_unload(job *work) {
    metadata_free(&work->metadata);
    ulna_session_free(work->session);
    ulna_model_free(work->model);
    work->session = NULL;
    work->model = NULL;
}

void job_finish(job *work) {
    const ulna_model_options *options = &work->options;
    job_unload(work);
    ulna_network_free(work->network);
    ulna_runtime_free(work->runtime);
    for (size_t i = 0; i < options->input_shape_count; i++) {
        free((void *)options->input_shapes[i].name);
    }
    for (size_t i = 0; i < options->backend_option_count; i++) {
        free((void *)options->backend_options[i].name);
    }
    free((void *)options->input_shapes);
    free((void *)options->states);
    free((void *)options->backend_options);
}

ulna_status job_read(job *work, ulna_error *error) {
    const arguments *given = work->given;
    const ulna_read_options options = {.signature = given->signature,
                                       .data_folder = given->data_folder,
                                       .fed_initializers = given->fed_initializers.items,
                                       .fed_initializer_count = given->fed_initializers.count};
    if (work->network) {
        return ULNA_OK;
    }
    ULNA_TRY(
        ulna_network_read_file(work->runtime, given->operand, &options, &work->network, error));
    return given->frame ? frames_apply(work, error) : ULNA_OK;
}

// A pipe can be read only once, and a job may load its model again.
static bool needs_network(const arguments *given) {
    return given->frame || given->signature || given->data_folder ||
           given->fed_initializers.count || is_pipe(given->operand);
}

ulna_status job_load(job *work, ulna_error *error) {
    const arguments *given = work->given;
    job_unload(work);
    if (needs_network(given)) {
        ULNA_TRY(job_read(work, error));
        ULNA_TRY(ulna_optimize(work->network, &work->options, &work->model, error));
    } else {
        ULNA_TRY(
            ulna_model_load(work->runtime, given->operand, &work->options, &work->model, error));
    }
    work->metadata = metadata_of_model(work->model);
    ULNA_TRY(ulna_session_create(work->model, &work->session, error));
    if (given->seed.given || work->needs_seed) {
        ulna_session_set_seed(work->session, given->seed.value);
    }
    if (given->time_limit > 0) {
        ulna_session_set_time_limit(work->session, (uint64_t)(given->time_limit * 1e9) + 1);
    }
    return ULNA_OK;
}

ulna_status job_run(job *work, ulna_error *error) {
    return blame_data(ulna_session_run(work->session, error));
}
