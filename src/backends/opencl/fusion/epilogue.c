// Writes the code that takes a kernel's results through the element-wise layers after it, and the
// arguments of that code. Sizes and coefficients are arguments, so that few programs serve a model.
#include "backends/opencl/fusion/formulas.h"
#include "semantics/quantized.h"

#include <string.h>

typedef struct writer {
    const opencl_planner *planner;
    opencl_call *call;
    const ulna_tensor *result; // of the last layer
    size_t operand_count;
} writer;

static bool runs_head_alone(const opencl_planner *planner) {
    return planner->layer && planner->interim.home != OPENCL_NOWHERE;
}

static size_t epilogue_length(const opencl_planner *planner) {
    return runs_head_alone(planner) ? 0 : planner->fused.epilogue_count;
}

const ulna_tensor *ulna_opencl_result(const opencl_planner *planner) {
    return (runs_head_alone(planner) ? planner->layer : planner->step->layer)->outputs[0];
}

// The tensor that epilogue layer `index` gets from the layer before it, or NULL.
static const ulna_tensor *carried_into(const opencl_planner *planner, size_t index) {
    const ulna_layer *before = index ? planner->fused.epilogue[index - 1] : planner->fused.head;
    return before ? before->outputs[0] : NULL;
}

// Whether the operand has this axis of the result, rather than being broadcast along it.
static bool spans(const ulna_shape *operand, const ulna_shape *result, int32_t axis) {
    const int32_t own = axis - (result->rank - operand->rank);
    return own >= 0 && operand->dims[own] != 1;
}

// Adjacent axes of the result that an operand either spans or is broadcast along.
typedef struct axis_run {
    bool is_spanned;
    size_t length;
} axis_run;

// Takes the run that ends before `*axis`, and moves that to its start. Its length is 1 if none is
// left.
static axis_run take_run(const ulna_shape *operand, const ulna_shape *result, int32_t *axis) {
    axis_run made = {false, 1};
    for (; *axis > 0; --*axis) {
        const size_t dim = (size_t)result->dims[*axis - 1];
        const bool is_spanned = spans(operand, result, *axis - 1);
        if (dim > 1 && made.length > 1 && is_spanned != made.is_spanned) {
            break;
        }
        made = (axis_run){dim > 1 ? is_spanned : made.is_spanned, made.length * dim};
    }
    return made;
}

static axis_run innermost_run(const ulna_shape *operand, const ulna_shape *result) {
    int32_t axis = result->rank;
    return take_run(operand, result, &axis);
}

int ulna_opencl_lanes(const opencl_planner *planner, size_t length, int most) {
    const ulna_shape *result = &ulna_opencl_result(planner)->shape;
    size_t lengths = length; // or-ed together: a power of two that divides this divides them all
    for (size_t i = 0; i < epilogue_length(planner); i++) {
        const ulna_layer *layer = planner->fused.epilogue[i];
        for (size_t j = 0; j < layer->input_count; j++) {
            lengths |= innermost_run(&layer->inputs[j]->shape, result).length;
        }
    }
    return lengths % (size_t)most == 0 ? most : (lengths % 4 == 0 ? 4 : 1);
}

// Each returns the position of what it adds among the words.
static size_t add_words(const writer *out, const void *words, size_t size) {
    const size_t position = out->call->epilogue_word_count;
    memcpy(out->call->epilogue_words + position, words, size);
    out->call->epilogue_word_count += size / sizeof(uint32_t);
    return position;
}

static size_t add_number(const writer *out, float number) {
    return add_words(out, &number, sizeof number);
}

static size_t add_divisor(const writer *out, size_t value) {
    const fast_divisor made = ulna_opencl_divisor(value);
    return add_words(out, &made, sizeof made);
}

// Writes where an operand has the result's element `index`: a sum over the runs that it spans.
static void write_index(const writer *out, const ulna_shape *operand) {
    const ulna_shape *result = &out->result->shape;
    size_t inner = 1;
    size_t stride = 1;
    ulna_opencl_write(out->call, "0");
    for (int32_t axis = result->rank; axis > 0;) {
        const axis_run next = take_run(operand, result, &axis);
        if (next.is_spanned) {
            char term[48] = "index";
            if (inner > 1) {
                (void)snprintf(term, sizeof term, "divide(index, DIVISOR(%zu))",
                               add_divisor(out, inner));
            }
            if (axis > 0) {
                ulna_opencl_write(out->call, " + modulo(%s, DIVISOR(%zu))", term,
                                  add_divisor(out, next.length));
            } else {
                ulna_opencl_write(out->call, " + %s", term);
            }
            if (stride > 1) {
                const uint32_t word = (uint32_t)stride;
                ulna_opencl_write(out->call, " * WORD(%zu)", add_words(out, &word, sizeof word));
            }
            stride *= next.length;
        }
        inner *= next.length;
    }
}

static size_t add_operand(writer *out, opencl_place place) {
    opencl_pass(out->call, place);
    return out->operand_count++;
}

static void write_load(writer *out, const ulna_tensor *operand, opencl_place place) {
    const bool is_dense = innermost_run(&operand->shape, &out->result->shape).is_spanned;
    ulna_opencl_write(out->call, "LOAD(%s, %s, OPERAND(%zu), ",
                      ulna_opencl_type_name(operand->type), is_dense ? "LANES" : "1",
                      add_operand(out, place));
    write_index(out, &operand->shape);
    ulna_opencl_write(out->call, ")");
    if (opencl_is_byte(operand)) {
        ulna_opencl_write(out->call, " - NUMBER(%zu)",
                          add_number(out, (float)operand->quantization.zero_point));
    }
}

// Rounds and clamps the value to what the tensor can store, if that is quantised.
static void write_rounding(const writer *out, const ulna_tensor *tensor) {
    if (opencl_is_byte(tensor)) {
        const ulna_range range = ulna_type_range(tensor->type);
        const int32_t zero_point = tensor->quantization.zero_point;
        const size_t low = add_number(out, (float)(range.min - zero_point));
        const size_t high = add_number(out, (float)(range.max - zero_point));
        ulna_opencl_write(out->call, " v = fmin(fmax(rint(v), NUMBER(%zu)), NUMBER(%zu));", low,
                          high);
    }
}

static void write_layer(writer *out, size_t position) {
    const opencl_planner *planner = out->planner;
    const ulna_layer *layer = planner->fused.epilogue[position];
    const opencl_formula formula = ulna_opencl_formula(layer);
    const ulna_tensor *carried = carried_into(planner, position);
    ulna_opencl_write(out->call, " {");
    for (size_t i = 0; i < layer->input_count; i++) {
        const ulna_tensor *input = layer->inputs[i];
        ulna_opencl_write(out->call, " const reals %c = ", (char)('a' + i));
        if (!carried || input != carried) {
            write_load(out, input, ulna_opencl_input(planner, layer, i));
        } else if (position == 0 && !planner->layer) {
            write_load(out, input, planner->interim);
        } else {
            ulna_opencl_write(out->call, "v");
        }
        ulna_opencl_write(out->call, ";");
    }
    if (strstr(formula.text, "alpha")) {
        const size_t alpha = add_number(out, formula.alpha);
        ulna_opencl_write(out->call, " const reals alpha = NUMBER(%zu), beta = NUMBER(%zu);", alpha,
                          add_number(out, formula.beta));
    }
    if (ulna_opencl_needs_table(layer)) {
        ulna_opencl_write(out->call, " global const char *table = OPERAND(%zu);",
                          add_operand(out, ulna_opencl_input(planner, layer, layer->input_count)));
    }
    ulna_opencl_write(out->call, " v = %s; }", formula.text);
    out->call->divides_exactly |= formula.divides_exactly;
    write_rounding(out, layer->outputs[0]);
}

void ulna_opencl_add_epilogue(const opencl_planner *planner, opencl_call *call, int lanes) {
    writer out = {planner, call, ulna_opencl_result(planner)};
    opencl_pass_output(call, runs_head_alone(planner) ? planner->interim
                                                      : ulna_opencl_output(planner, 0));
    call->shares_buffers = call->stores_last && planner->model->matrix_units;
    if (call->shares_buffers) {
        ulna_opencl_define(call, "SHARES_BUFFERS", true);
    }
    ulna_opencl_define(call, "LANES", lanes);
    ulna_opencl_define_type(call, "OUTPUT", out.result->type);
    ulna_opencl_write(call, "#define EPILOGUE");
    if (planner->layer) {
        write_rounding(&out, planner->layer->outputs[0]);
    }
    for (size_t i = 0; i < epilogue_length(planner); i++) {
        write_layer(&out, i);
    }
    const size_t zero_point = add_number(&out, (float)out.result->quantization.zero_point);
    if (opencl_is_byte(out.result)) {
        ulna_opencl_write(call, " v += NUMBER(%zu);", zero_point);
    }
    ulna_opencl_write(call, "\n#define EACH_OPERAND(F)");
    for (size_t i = 0; i < out.operand_count; i++) {
        ulna_opencl_write(call, " F(operand%zu)", i);
    }
    ulna_opencl_write(call, "\n#define EPILOGUE_WORDS %zu\n", call->epilogue_word_count);
}
