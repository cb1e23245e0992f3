#include "inputs/array_input.h"

#include "terminal.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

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

ulna_status array_to_input(const file_content *file, const ulna_port *port, array *values,
                           ulna_error *error) {
    const ulna_tensor *input = port->tensor;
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
