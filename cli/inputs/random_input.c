#include "inputs/random_input.h"

#include "terminal.h"

// From 0 up to 1, as erand48() gives them, which not every system has.
static double next_random(uint64_t *seed) {
    *seed = ((*seed * 0x5DEECE66DU) + 0xBU) & 0xFFFFFFFFFFFFU;
    return (double)*seed * 0x1p-48;
}

// Plain integers of over 8 bits are likely to be indexes or counts, so they get only 0 and 1.
ulna_status random_input(const ulna_port *port, uint64_t *seed, array *values, ulna_error *error) {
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
        array_store(values, i, low + ((high - low) * next_random(seed)));
    }
    return ULNA_OK;
}
