// Chooses the type in which a link computes, and takes a piece of its operands through that.
#include "backends/cpu/ops/typed_link.h"

#include "semantics/binary.h"
#include "semantics/unary.h"

// The buffers in scratch. Select has a third input, but widens none.
enum { SPREAD, WIDENED = SPREAD + 3, RESULT = WIDENED + 2 };

// The kernels only have "less", so "greater" takes its operands the other way round.
static bool swaps_operands(const ulna_layer *layer) {
    const ulna_binary_desc *desc = layer->desc;
    return layer->op == ULNA_OP_BINARY &&
           (desc->function == ULNA_GREATER || desc->function == ULNA_GREATER_EQUAL);
}

// Of a Unary or Binary layer, with no elements yet.
static cpu_map map_of(const ulna_layer *layer) {
    if (layer->op == ULNA_OP_UNARY) {
        const ulna_unary_desc *desc = layer->desc;
        return (cpu_map){desc->function, .alpha = desc->alpha, .beta = desc->beta};
    }
    const ulna_binary_function function = ((const ulna_binary_desc *)layer->desc)->function;
    if (swaps_operands(layer)) {
        return (cpu_map){function == ULNA_GREATER ? ULNA_LESS : ULNA_LESS_EQUAL};
    }
    return (cpu_map){function};
}

static cpu_map_kernel *kernel_of(const cpu_kernels *kernels, const ulna_layer *layer,
                                 ulna_type type) {
    const cpu_typed_kernels *typed = &kernels->of_type[type];
    return layer->op == ULNA_OP_UNARY ? typed->unary : typed->binary;
}

static bool ignores_signs(const ulna_layer *layer) {
    const unsigned function = map_of(layer).function;
    if (layer->op == ULNA_OP_UNARY) {
        return function == ULNA_NOT;
    }
    return function <= ULNA_MUL || function == ULNA_EQUAL || function == ULNA_NOT_EQUAL ||
           (function >= ULNA_AND && function <= ULNA_SHIFT_LEFT);
}

// Only a power's operands may differ in type.
static ulna_type type_of_arithmetic(const cpu_kernels *kernels, const ulna_layer *layer) {
    const ulna_type first = layer->inputs[0]->type;
    const ulna_type last = layer->inputs[layer->input_count - 1]->type;
    if (first == ULNA_UINT64 || last == ULNA_UINT64) {
        return ignores_signs(layer) ? ULNA_INT64 : 0;
    }
    if (first != last) {
        return ulna_type_is_float(first) || ulna_type_is_float(last) ? ULNA_FLOAT64 : ULNA_INT64;
    }
    const cpu_map probe = map_of(layer);
    for (ulna_type type = first;; type = ulna_cpu_wider_type(type)) {
        cpu_map_kernel *kernel = kernel_of(kernels, layer, type);
        if (kernel && kernel(&probe)) {
            return type;
        }
        if (type == ULNA_INT64 && layer->op == ULNA_OP_UNARY) { // defined on real numbers
            return first == ULNA_INT64 ? 0 : ULNA_FLOAT64;
        }
        if (cpu_size_of(type) == 8) {
            return type;
        }
    }
}

ulna_type ulna_cpu_working_type(const cpu_kernels *kernels, const ulna_layer *layer) {
    const bool computes = layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY;
    if (!computes && layer->op != ULNA_OP_CAST && layer->op != ULNA_OP_CONVERT &&
        layer->op != ULNA_OP_SELECT) {
        return 0;
    }
    const ulna_tensor *y = layer->outputs[0];
    for (size_t i = 0; i <= layer->input_count; i++) {
        const ulna_tensor *tensor = i < layer->input_count ? layer->inputs[i] : y;
        if (!cpu_is_plain_type(tensor->type) ||
            (computes && (ulna_is_quantized(tensor) || cpu_is_half(tensor->type)))) {
            return 0;
        }
    }
    if (layer->op == ULNA_OP_CONVERT) { // where it is exact, as a cast is
        return cpu_is_half(layer->inputs[0]->type) && y->type == ULNA_FLOAT32 ? y->type : 0;
    }
    return computes ? type_of_arithmetic(kernels, layer) : y->type;
}

static void *buffer_at(const cpu_typed_link *link, size_t index) {
    return (char *)link->scratch + (index * CPU_PIECE_BYTES);
}

static size_t count_of(const cpu_typed_link *link) {
    return link->output.rows * link->output.columns;
}

// Whether the input is one number, of which a map can do with a few copies.
static bool repeats(const cpu_typed_link *link, size_t i) {
    const cpu_operand *x = &link->inputs[i];
    return !x->step && (!x->stride || link->output.rows == 1) && count_of(link) > CPU_MAP_COPIES;
}

// An input where it lies if it is dense, or else spread out in scratch.
static const void *dense_input(const cpu_kernels *kernels, const cpu_typed_link *link, size_t i,
                               bool as_copies) {
    const cpu_operand *x = &link->inputs[i];
    const cpu_block y = as_copies ? (cpu_block){NULL, 1, CPU_MAP_COPIES} : link->output;
    if ((x->step || y.columns == 1) && (y.rows == 1 || x->stride == y.columns)) {
        return x->data;
    }
    kernels->copy(&(cpu_copy){.to = buffer_at(link, SPREAD + i),
                              .from = x->data,
                              .to_strides = {(ptrdiff_t)y.columns, 1},
                              .from_strides = {(ptrdiff_t)x->stride, (ptrdiff_t)x->step},
                              .rows = y.rows,
                              .columns = y.columns,
                              .size = cpu_element_size(link->layer->inputs[i])});
    return buffer_at(link, SPREAD + i);
}

static const void *working_input(const cpu_kernels *kernels, const cpu_typed_link *link, size_t i,
                                 bool as_copies) {
    const ulna_type type = link->layer->inputs[i]->type;
    const void *dense = dense_input(kernels, link, i, as_copies);
    if (type == link->working_type) {
        return dense;
    }
    void *widened = buffer_at(link, WIDENED + i);
    ulna_cpu_cast_elements(kernels, type, dense, link->working_type, widened,
                           as_copies ? CPU_MAP_COPIES : count_of(link));
    return widened;
}

static void select_elements(const cpu_kernels *kernels, const cpu_typed_link *link) {
    static const ulna_type by_size[] = {
        [1] = ULNA_INT8, [2] = ULNA_INT16, [4] = ULNA_INT32, [8] = ULNA_INT64};
    const size_t size = cpu_size_of(link->working_type);
    cpu_map map = {.output = link->output.data, .count = count_of(link)};
    for (size_t i = 0; i < ULNA_COUNT_OF(map.inputs); i++) {
        const bool as_copies = repeats(link, i);
        map.repeated |= (unsigned)as_copies << i;
        map.inputs[i] = dense_input(kernels, link, i, as_copies);
    }
    ulna_cpu_map(kernels->of_type[by_size[size]].select, &map,
                 (cpu_map_sizes){{1, size, size}, size});
}

// False unless the link raises all its elements to the power of 2, or all to that of 3.
static bool multiply_out(const cpu_kernels *kernels, const cpu_typed_link *link, cpu_map map) {
    const cpu_operand *exponents = &link->inputs[1];
    const ulna_type type = link->working_type;
    if (link->layer->op != ULNA_OP_BINARY || map.function != ULNA_POW || !map.inputs[1] ||
        exponents->step || exponents->stride) {
        return false;
    }
    const double exponent = type == ULNA_FLOAT64 ? *(const double *)map.inputs[1]
                                                 : (double)*(const int64_t *)map.inputs[1];
    if (exponent != 2 && exponent != 3) {
        return false;
    }
    const cpu_map_sizes sizes = {{8, 8}, 8};
    map.function = ULNA_MUL;
    map.inputs[1] = map.inputs[0];
    if (exponent == 3) {
        cpu_map square = map;
        map.inputs[1] = square.output = buffer_at(link, WIDENED + 1);
        ulna_cpu_map(kernels->of_type[type].binary, &square, sizes);
    }
    ulna_cpu_map(kernels->of_type[type].binary, &map, sizes);
    return true;
}

// Goes on from where the kernel stopped, which one for int32 does only before a division by zero.
static size_t compute_by_definition(const cpu_typed_link *link, const cpu_map *map, size_t first) {
    const ulna_type type = link->working_type;
    const ulna_binary_function function = (ulna_binary_function)map->function;
    for (size_t i = first; i < map->count; i++) {
        int64_t result = 0;
        if (type == ULNA_FLOAT64) {
            const double a = ((const double *)map->inputs[0])[i];
            ((double *)map->output)[i] =
                link->layer->op == ULNA_OP_UNARY
                    ? ulna_unary_value(link->layer->desc, a)
                    : ulna_binary_real(function, a, ((const double *)map->inputs[1])[i]);
        } else if (!ulna_binary_integer(function, type, cpu_integer_at(type, map->inputs[0], i),
                                        cpu_integer_at(type, map->inputs[1], i), &result)) {
            return i;
        } else if (type == ULNA_INT64) {
            ((int64_t *)map->output)[i] = result;
        }
    }
    return map->count;
}

static bool gives_bool(const ulna_layer *layer, unsigned function) {
    return layer->op == ULNA_OP_UNARY ? function == ULNA_IS_NAN
                                      : function >= ULNA_EQUAL && function <= ULNA_GREATER_EQUAL;
}

static size_t compute(const cpu_kernels *kernels, const cpu_typed_link *link) {
    const ulna_layer *layer = link->layer;
    const ulna_type output_type = layer->outputs[0]->type;
    cpu_map map = map_of(layer);
    const ulna_type result_type = gives_bool(layer, map.function) ? ULNA_BOOL : link->working_type;
    cpu_map_sizes sizes = {.output = cpu_size_of(result_type)};
    cpu_map_kernel *kernel = kernel_of(kernels, layer, link->working_type);
    const bool may_repeat =
        layer->op == ULNA_OP_BINARY && !cpu_divides(map.function) && kernel(&map);
    for (size_t i = 0; i < layer->input_count; i++) {
        const size_t side = i ^ swaps_operands(layer);
        const bool as_copies = may_repeat && repeats(link, i);
        map.repeated |= (unsigned)as_copies << side;
        map.inputs[side] = working_input(kernels, link, i, as_copies);
        sizes.inputs[i] = cpu_size_of(link->working_type);
    }
    map.output = result_type == output_type ? link->output.data : buffer_at(link, RESULT);
    map.count = count_of(link);
    size_t done = map.count;
    if (!multiply_out(kernels, link, map)) {
        done = ulna_cpu_map(kernel, &map, sizes);
        done = compute_by_definition(link, &map, done);
    }
    if (done == map.count && result_type != output_type) {
        ulna_cpu_cast_elements(kernels, result_type, map.output, output_type, link->output.data,
                               map.count);
    }
    return done;
}

size_t ulna_cpu_run_typed_link(const cpu_kernels *kernels, const cpu_typed_link *link) {
    const ulna_layer *layer = link->layer;
    if (layer->op == ULNA_OP_UNARY || layer->op == ULNA_OP_BINARY) {
        return compute(kernels, link);
    }
    if (layer->op == ULNA_OP_SELECT) {
        select_elements(kernels, link);
    } else {
        ulna_cpu_cast_elements(kernels, layer->inputs[0]->type,
                               dense_input(kernels, link, 0, false), link->working_type,
                               link->output.data, count_of(link));
    }
    return count_of(link);
}
