// Matches files to inputs, and brings each to the type and shape that its input wants.
#include "data/inputs.h"

#include "data/npy.h"
#include "data/picture.h"
#include "data/picture_input.h"
#include "memory.h"
#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Ends the error's message with the inputs that the model has.
static ulna_status list_inputs(const ulna_model *model, ulna_error *error) {
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = ulna_model_input(model, i)); i++) {
        const size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s '%s' %s%s",
                       i ? "," : "; the model takes", port->name,
                       ulna_type_name(port->tensor->type),
                       ulna_shape_text(&port->tensor->shape).text);
    }
    return ULNA_INVALID_ARGUMENT;
}

// The input that `word` starts by naming, or SIZE_MAX. Names and paths may both contain '='.
static size_t named_input(const ulna_model *model, const char *word, const char **path) {
    const ulna_port *port = NULL;
    for (size_t i = 0; (port = ulna_model_input(model, i)); i++) {
        const size_t length = strlen(port->name);
        if (strncmp(word, port->name, length) == 0 && word[length] == '=') {
            *path = word + length + 1;
            return i;
        }
    }
    return SIZE_MAX;
}

static ulna_status assign_paths(const ulna_model *model, const word_list *words, const char **paths,
                                ulna_error *error) {
    const char *path = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *word = words->items[i];
        const size_t index = named_input(model, word, &path);
        if (index == SIZE_MAX && strchr(word, '=') && access(word, F_OK) != 0) {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT,
                           "there is no input '%.*s', and no file '%s'", (int)strcspn(word, "="),
                           word, word);
            return list_inputs(model, error);
        }
        if (index != SIZE_MAX && paths[index]) {
            return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "input '%s' is given twice",
                             ulna_model_input(model, index)->name);
        }
        if (index != SIZE_MAX) {
            paths[index] = path;
        }
    }
    for (size_t i = 0, next = 0; i < words->count; i++) {
        if (named_input(model, words->items[i], &path) != SIZE_MAX) {
            continue;
        }
        while (next < ulna_model_input_count(model) && paths[next]) {
            next++;
        }
        if (next == ulna_model_input_count(model)) {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT, "no input is left for '%s'",
                           words->items[i]);
            return list_inputs(model, error);
        }
        paths[next] = words->items[i];
    }
    return ULNA_OK;
}

// Puts a batch of 1 in front if that is all that is missing.
static bool fit_shape(ulna_shape *shape, const ulna_shape *wanted) {
    if (shape->rank + 1 == wanted->rank) {
        memmove(shape->dims + 1, shape->dims, (size_t)shape->rank++ * sizeof *shape->dims);
        shape->dims[0] = 1;
    }
    bool fits = wanted->rank < 0 || shape->rank == wanted->rank;
    for (int32_t axis = 0; fits && axis < wanted->rank; axis++) {
        fits = wanted->dims[axis] < 0 || wanted->dims[axis] == shape->dims[axis];
    }
    return fits;
}

// Floats go into floats or are quantised. Integers change width only if every value survives it;
// given for a float or quantised input they could mean either stored or real values.
static bool can_convert(const array *values, const ulna_tensor *input) {
    if (ulna_type_is_float(values->type)) {
        return ulna_type_is_float(input->type) || ulna_is_quantized(input);
    }
    bool fits = ulna_type_is_integer(values->type) && ulna_type_is_integer(input->type) &&
                !ulna_is_quantized(input);
    for (size_t i = 0, count = array_count(values); fits && i < count; i++) {
        const double value = array_stored(values, i);
        fits = value >= type_lowest(input->type) && value <= type_highest(input->type) &&
               fabs(value) < 0x1p53;
    }
    return fits;
}

static ulna_status array_to_input(const file_content *file, const ulna_port *port, array *values,
                                  ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    ULNA_TRY(npy_parse(file, values, error));
    array fitted = {input->type, values->shape, input->quantization, NULL};
    if (!fit_shape(&fitted.shape, &input->shape) ||
        (values->type != input->type && !can_convert(values, input))) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' holds %s%s, but input '%s' wants %s%s%s",
                         file->path, ulna_type_name(values->type),
                         ulna_shape_text(&values->shape).text, port->name,
                         ulna_type_name(input->type), ulna_shape_text(&input->shape).text,
                         ulna_is_quantized(input) ? ", or floats of that shape to quantise" : "");
    }
    if (values->type == input->type) {
        values->shape = fitted.shape;
        return ULNA_OK;
    }
    ULNA_TRY(array_allocate(&fitted, error));
    for (size_t i = 0, count = array_count(values); i < count; i++) {
        array_store_real(&fitted, i, array_stored(values, i));
    }
    print_note("input '%s': %s %s to %s", port->name, ulna_type_name(values->type),
               ulna_is_quantized(input) ? "quantised" : "converted", ulna_type_name(input->type));
    free(values->data);
    *values = fitted;
    return ULNA_OK;
}

static ulna_status read_input(const char *path, const ulna_port *port, const arguments *given,
                              array *values, ulna_error *error) {
    file_content file;
    ULNA_TRY(file_read(path, NPY_MAX_BYTES, &file, error));
    ulna_status status = ULNA_OK;
    if (file_starts_with(&file, NPY_MAGIC)) {
        if (given->mean.count || given->std.count) {
            print_note("input '%s' is an array; --mean and --std only scale pictures", port->name);
        }
        status = array_to_input(&file, port, values, error);
    } else if (picture_format(&file)) {
        status = picture_to_input(&file, port, given, values, error);
    } else {
        status = ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is %s", path,
                           file_starts_with(&file, "PK")
                               ? "a zip archive such as .npz; save each array with numpy.save"
                               : "neither a .npy file nor a JPEG, PNG or BMP picture");
    }
    free(file.bytes);
    return status;
}

// Wide plain integers are likely to be indexes or counts, so they get only 0 and 1.
static ulna_status make_random(const ulna_port *port, unsigned short seed[3], array *values,
                               ulna_error *error) {
    const ulna_tensor *input = port->tensor;
    const ulna_shape *typical = &input->typical_shape;
    *values = (array){input->type, input->shape.rank < 0 ? *typical : input->shape,
                      input->quantization, NULL};
    ulna_shape *shape = &values->shape;
    if (shape->rank < 0) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT,
                         "input '%s' has no shape; give it one with --shape, or a file with -i",
                         port->name);
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            const bool known = typical->rank == shape->rank && typical->dims[axis] >= 0;
            shape->dims[axis] = known ? typical->dims[axis] : 1;
        }
    }
    if (!ulna_shape_is_known(&input->shape)) {
        print_note("input '%s': %s taken as %s; --shape sets another", port->name,
                   ulna_shape_text(&input->shape).text, ulna_shape_text(shape).text);
    }
    ULNA_TRY(array_allocate(values, error));
    const bool integer = ulna_type_is_integer(input->type);
    const bool whole_range =
        integer && (ulna_is_quantized(input) || ulna_type_bits(input->type) <= 8);
    const double low =
        whole_range ? type_lowest(input->type) : (integer || input->type == ULNA_BOOL ? 0 : -1);
    const double high = whole_range ? type_highest(input->type) : 1;
    for (size_t i = 0, count = array_numbers(values); i < count; i++) {
        array_store(values, i, low + ((high - low) * erand48(seed)));
    }
    return ULNA_OK;
}

ulna_status inputs_read(const job *work, missing_inputs missing, input_set *inputs,
                        ulna_error *error) {
    const size_t count = ulna_model_input_count(work->model);
    *inputs = (input_set){allocate_list(count, sizeof *inputs->items), count};
    const char **paths = allocate_list(count, sizeof *paths);
    unsigned short seed[3] = {1, 2, 3};
    ulna_status status = assign_paths(work->model, &work->given->inputs, paths, error);
    for (size_t i = 0; i < count && status == ULNA_OK; i++) {
        const ulna_port *port = ulna_model_input(work->model, i);
        if (paths[i]) {
            status = read_input(paths[i], port, work->given, &inputs->items[i], error);
        } else if (missing == MISSING_ARE_RANDOM) {
            status = make_random(port, seed, &inputs->items[i], error);
        } else {
            ulna_error_set(error, ULNA_INVALID_ARGUMENT, "input '%s' needs a file, given with -i",
                           port->name);
            status = list_inputs(work->model, error);
        }
    }
    free(paths);
    return status;
}

ulna_status inputs_set(const input_set *inputs, ulna_session *session, ulna_error *error) {
    for (size_t i = 0; i < inputs->count; i++) {
        const array *values = &inputs->items[i];
        ULNA_TRY(blame_data(ulna_session_set_input(session, i, values->data, array_bytes(values),
                                                   &values->shape, error)));
    }
    return ULNA_OK;
}

void inputs_free(input_set *inputs) {
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->items[i].data);
    }
    free(inputs->items);
}

ulna_status inputs_feed(job *work, missing_inputs missing, ulna_error *error) {
    input_set inputs;
    ulna_status status = inputs_read(work, missing, &inputs, error);
    if (status == ULNA_OK) {
        status = inputs_set(&inputs, work->session, error);
    }
    inputs_free(&inputs);
    return status;
}
