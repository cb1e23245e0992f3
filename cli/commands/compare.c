// ulna compare: a model's numbers against another backend's, layer by layer, or against saved ones.
#include "command.h"
#include "data/difference.h"
#include "data/npy.h"
#include "data/onnx_tensor.h"
#include "data/snapshots.h"
#include "inputs/inputs.h"
#include "memory.h"
#include "records.h"
#include "system/system.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ulna/backend.h>
#include <unistd.h>

typedef struct comparison {
    job *tested;
    job reference; // shares the runtime and the options' lists with `tested`
    input_set inputs;
    snapshot_list tested_layers, reference_layers;
    json_t *layers, *outputs;
} comparison;

// Adds the distance between two arrays of one shape to `record`.
static void measure(const job *work, const array *found, const array *expected, json_t *record) {
    const difference total = difference_between(found, expected);
    const double relative =
        total.squared_error == 0 ? 0 : sqrt(total.squared_error / total.squared_size);
    const double tolerance = work->given->tolerance.given
                                 ? work->given->tolerance.value
                                 : default_tolerance(expected->type, work->options.precision);
    put_number(record, "relative_error", relative);
    put_number(record, "max_difference", total.largest);
    put_number(record, "tolerance", tolerance);
    put(record, "diverges", json_boolean(!(relative <= tolerance)));
}

static bool are_comparable(const array *a, const array *b) {
    return ulna_shape_equal(&a->shape, &b->shape) && array_numbers(a) == array_numbers(b);
}

// Tensors are paired by name, so those that the optimiser made or removed are passed over.
static void compare_layers(comparison *both) {
    const ulna_report *report = ulna_model_report(both->tested->model);
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placement = report->placements[i];
        for (size_t k = 0; k < placement->layer->output_count; k++) {
            const char *name = placement->layer->outputs[k]->name;
            const snapshot *found = snapshots_find(&both->tested_layers, name);
            const snapshot *expected = snapshots_find(&both->reference_layers, name);
            if (found && expected && placement->layer->op != ULNA_OP_COPY &&
                are_comparable(&found->values, &expected->values)) {
                json_t *record = placement_record(placement, NULL);
                put_text(record, "tensor", name);
                measure(both->tested, &found->values, &expected->values, record);
                append(both->layers, record);
            }
        }
    }
}

static ulna_status compare_output(comparison *both, size_t index, const array *expected,
                                  ulna_error *error) {
    const char *name = ulna_model_output(both->tested->model, index)->name;
    const array found = array_of(ulna_session_output(both->tested->session, index));
    if (!are_comparable(&found, expected)) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "output '%s' is %s%s, but is compared with %s%s",
                         name, ulna_type_name(found.type), ulna_shape_text(&found.shape).text,
                         ulna_type_name(expected->type), ulna_shape_text(&expected->shape).text);
    }
    json_t *record = json_object();
    put_text(record, "name", name);
    measure(both->tested, &found, expected, record);
    append(both->outputs, record);
    return ULNA_OK;
}

static ulna_status compare_with_backend(comparison *both, const char *backends, ulna_error *error) {
    job *reference = &both->reference;
    *reference = (job){both->tested->given, both->tested->runtime, both->tested->options,
                       both->tested->network, .needs_seed = true};
    reference->options.backends = backends;
    reference->options.no_simplify = true;
    reference->options.precision = ULNA_PRECISION_FP32;
    reference->options.exclusion_count = 0;
    reference->options.debug_folder = NULL;
    reference->options.user = &both->reference_layers;
    ULNA_TRY(job_load(reference, error));
    ULNA_TRY(inputs_set(&both->inputs, reference->session, error));
    ULNA_TRY(job_run(reference, error));
    compare_layers(both);
    for (size_t i = 0; i < ulna_model_output_count(reference->model); i++) {
        const array expected = array_of(ulna_session_output(reference->session, i));
        ULNA_TRY(compare_output(both, i, &expected, error));
    }
    return ULNA_OK;
}

// A saved array of the output's own type holds stored values; any other holds real ones.
static ulna_status compare_with_file(comparison *both, size_t index, const char *path,
                                     ulna_error *error) {
    const ulna_tensor *output = ulna_session_output(both->tested->session, index);
    file_content file;
    ULNA_TRY(file_read(path, NPY_MAX_BYTES, &file, error));
    array expected = {0};
    const uint64_t max_bytes = max_array_bytes(&both->tested->given->limits);
    ulna_status status = has_extension(path, "pb")
                             ? onnx_tensor_parse(&file, max_bytes, &expected, error)
                             : npy_parse(&file, &expected, error);
    free(file.bytes);
    if (expected.type == output->type) {
        expected.quantization = output->quantization;
    }
    if (status == ULNA_OK) {
        status = compare_output(both, index, &expected, error);
    }
    free(expected.data);
    return status;
}

static ulna_status compare_with_folder(comparison *both, const char *folder, ulna_error *error) {
    ulna_status status = ULNA_OK;
    for (size_t i = 0; i < ulna_model_output_count(both->tested->model) && status == ULNA_OK; i++) {
        char *path = format_text("%s/%zu.npy", folder, i);
        char *tensor = format_text("%s/output_%zu.pb", folder, i); // as in ONNX's test data
        const bool is_onnx = access(path, F_OK) != 0 && access(tensor, F_OK) == 0;
        status = compare_with_file(both, i, is_onnx ? tensor : path, error);
        free(tensor);
        free(path);
    }
    return status;
}

// A backend's name wins over a folder's, which can still be written as ./ref.
static bool names_folder(const ulna_runtime *runtime, const char *against) {
    const ulna_backend *backend = NULL;
    for (size_t i = 0; (backend = ulna_runtime_backend(runtime, i)); i++) {
        if (strcmp(backend->name, against) == 0) {
            return false;
        }
    }
    return strpbrk(against, PATH_SEPARATORS) || folder_exists(against);
}

static ulna_status compare(comparison *both, const char *against, ulna_error *error) {
    job *work = both->tested;
    const bool saved = names_folder(work->runtime, against);
    work->options.on_layer_output = saved ? NULL : snapshots_take;
    work->options.user = &both->tested_layers;
    work->needs_seed = !saved; // so that both sides draw the same random numbers
    ULNA_TRY(job_load(work, error));
    ULNA_TRY(
        inputs_read(work, saved ? MISSING_ARE_ERRORS : MISSING_ARE_RANDOM, &both->inputs, error));
    ULNA_TRY(inputs_set(&both->inputs, work->session, error));
    ULNA_TRY(job_run(work, error));
    return saved ? compare_with_folder(both, against, error)
                 : compare_with_backend(both, against, error);
}

static json_t *first_divergent(const json_t *records) {
    for (size_t i = 0; i < json_array_size(records); i++) {
        if (json_is_true(json_object_get(json_array_get(records, i), "diverges"))) {
            return json_array_get(records, i);
        }
    }
    return NULL;
}

static ulna_status conclude(const comparison *both, const char *against, json_t *result,
                            ulna_error *error) {
    json_t *layer = first_divergent(both->layers);
    const json_t *output = first_divergent(both->outputs);
    put_text(result, "against", against);
    put(result, "agrees", json_boolean(!layer && !output));
    put(result, "first_divergence", layer ? json_incref(layer) : json_null());
    put(result, "layers", json_incref(both->layers));
    put(result, "outputs", json_incref(both->outputs));
    if (layer || output) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "%s '%s' diverges from %s",
                         layer ? "layer" : "output", get_text(layer ? layer : output, "name"),
                         against);
    }
    return ULNA_OK;
}

static ulna_status execute(job *work, json_t *result, ulna_error *error) {
    const char *against = work->given->against ? work->given->against : "ref";
    comparison both = {.tested = work, .layers = json_array(), .outputs = json_array()};
    ulna_status status = compare(&both, against, error);
    if (status == ULNA_OK) {
        status = conclude(&both, against, result, error);
    }
    json_decref(both.layers);
    json_decref(both.outputs);
    snapshots_free(&both.tested_layers);
    snapshots_free(&both.reference_layers);
    inputs_free(&both.inputs);
    job_unload(&both.reference);
    return status;
}

static void show_divergence(json_t *layer) {
    static const column fields[] = {
        {"  in the file", "from"},
        {"  operator", "op"},
        {"  backend", "backend"},
        {"  kernel", "kernel"},
        {"  tensor", "tensor"},
        {"  relative error", "relative_error"},
        {"  tolerance", "tolerance"},
        {"  max difference", "max_difference"},
        {0},
    };
    json_t *alone = json_pack("[O]", layer);
    json_t *rows = with_origin_summaries(alone);
    print_line(stdout, "The first layer that diverges is '%s'.", get_text(layer, "name"));
    print_fields(fields, json_array_get(rows, 0));
    json_decref(rows);
    json_decref(alone);
}

static void show(const json_t *result) {
    static const column columns[] = {
        {"output", "name"},
        {"relative error", "relative_error", CELL_NUMBER},
        {"tolerance", "tolerance", CELL_NUMBER},
        {"max difference", "max_difference", CELL_NUMBER},
        {0},
    };
    json_t *layer = json_object_get(result, "first_divergence");
    const size_t layer_count = json_array_size(json_object_get(result, "layers"));
    print_table(columns, json_object_get(result, "outputs"));
    if (json_is_object(layer)) {
        print_gap(stdout);
        show_divergence(layer);
    } else if (json_is_true(json_object_get(result, "agrees"))) {
        print_gap(stdout);
        print_line(stdout, "Every output agrees with %s.", get_text(result, "against"));
        if (layer_count > 0) {
            print_line(stdout, "So do the layers' results that both sides compute (%zu).",
                       layer_count);
        }
    }
}

const command compare_command = {
    "compare",
    "MODEL",
    "Check against another backend or saved outputs, and find where they part",
    {"model", "session"},
    execute,
    show,
};
