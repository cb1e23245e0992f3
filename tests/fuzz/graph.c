// The target that builds valid networks with odd attributes, on which `cpu` must agree with `ref`.
// Each record of the input asks for one layer, and those that the builder refuses are left out.
#include "graph/graph.h"
#include "fuzz/attributes.h"
#include "fuzz/recipes.h"
#include "fuzz/target.h"
#include "ops/elements.h"
#include "ops/ops.h"
#include "semantics/dynamic.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

enum { MOST_LAYERS = 6, MOST_INPUTS = 32, MOST_OUTPUTS = 4, LARGEST_TENSOR = 1 << 13 };

typedef struct encoding {
    ulna_type type;
    bool is_quantized;
    ulna_type weights, bias; // weights of an integer type are quantised, unless the data is plain
} encoding;

static const encoding encodings[] = {
    {ULNA_FLOAT32, false, ULNA_FLOAT32, ULNA_FLOAT32}, {ULNA_INT8, true, ULNA_INT8, ULNA_INT32},
    {ULNA_FLOAT32, false, ULNA_FLOAT32, ULNA_FLOAT32}, {ULNA_UINT8, true, ULNA_UINT8, ULNA_INT32},
    {ULNA_FLOAT32, false, ULNA_INT8, ULNA_FLOAT32},    {ULNA_INT16, true, ULNA_INT8, ULNA_INT64},
    {ULNA_FLOAT16, false, ULNA_FLOAT16, ULNA_FLOAT16}, {ULNA_INT8, true, ULNA_INT8, ULNA_INT32},
    {ULNA_FLOAT32, false, ULNA_INT4, ULNA_FLOAT32},    {ULNA_INT32, false, ULNA_INT32, ULNA_INT32},
    {ULNA_INT64, false, ULNA_INT64, ULNA_INT64},       {ULNA_UINT8, false, ULNA_UINT8, ULNA_INT32},
    {ULNA_FLOAT64, false, ULNA_FLOAT64, ULNA_FLOAT64}, {ULNA_BOOL, false, ULNA_BOOL, ULNA_BOOL},
};

typedef struct builder {
    choices c;
    ulna_network *network;
    encoding encoding;
    bool opens_batch;
    const ulna_tensor *results[MOST_LAYERS]; // that later layers may read
    size_t result_count;

    // Of the layer that is being made.
    bool takes_results;
    bool is_recurrent; // large weights would then blow rounding errors up at each time step
    const ulna_tensor *x;
    int64_t sizes[26]; // by letter; -1 until one is met
} builder;

static int64_t size_of(builder *b, char letter) {
    static const int64_t few[] = {1, 2, 3, 1, 2, 5};
    static const int64_t some[] = {3, 1, 2, 4, 5, 6, 7, 9, 3, 4, 5, 8, 13, 2, 1, 0};
    static const int64_t many[] = {4, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 32, 33, 65, 0};
    if (isdigit(letter)) {
        return letter - '0';
    }
    int64_t *size = &b->sizes[letter - 'a'];
    const int32_t rank = b->x ? b->x->shape.rank : 0;
    if (*size < 0 && (letter == 'r' || letter == 'k')) {
        *size = letter == 'r' || rank < 1 ? rank : 1 + (int32_t)choose(&b->c, (size_t)rank);
    } else if (*size < 0 && strchr("cof", letter)) {
        *size = CHOOSE(&b->c, many);
    } else if (*size < 0) {
        *size = strchr("ndpq", letter) ? CHOOSE(&b->c, few) : CHOOSE(&b->c, some);
    }
    return *size;
}

static ulna_shape shape_for(builder *b, const char *dims) {
    static const char *const any[] = {"nhwc", "wc", "nwc", "c", "nhwc", "ndpqc", ""};
    ulna_shape shape = {0};
    if ((*dims == '*' || *dims == '~') && b->x) {
        const ulna_shape *whole = &b->x->typical_shape;
        shape.rank = whole->rank - (*dims == '~' ? (int32_t)choose(&b->c, whole->rank + 1) : 0);
        for (int32_t axis = 0; axis < shape.rank; axis++) {
            const bool is_spread = *dims == '~' && one_in(&b->c, 3);
            shape.dims[axis] = is_spread ? 1 : whole->dims[whole->rank - shape.rank + axis];
        }
        return shape;
    }
    for (dims = *dims == '*' ? CHOOSE(&b->c, any) : dims; isalnum(*dims); dims++) {
        shape.dims[shape.rank++] = size_of(b, *dims);
    }
    return shape;
}

static ulna_quantization choose_quantization(builder *b, ulna_type type, float reach) {
    static const float factors[] = {1, 1.37F, 0.61F, 2, 0.83F, 9.1F, 0.03F, 1.13F};
    const size_t bits = ulna_type_bits(type);
    const int32_t lowest = type == ULNA_INT8 ? INT8_MIN : 0;
    const int32_t middle = type == ULNA_UINT8 ? 128 : 0;
    const bool is_shifted = bits == 8 && one_in(&b->c, 2);
    return (ulna_quantization){ldexpf(reach * CHOOSE(&b->c, factors), 1 - (int)bits),
                               is_shifted ? lowest + (int32_t)choose(&b->c, 256) : middle};
}

static ulna_tensor_info info_for(builder *b, char kind, const ulna_shape *shape) {
    static const float scales[66] = {0.01F, 0.002F, 0.02F, 0.005F, 0.013F, 1e-9F, 0.004F, 0.3F};
    static const float small_scales[66] = {0.001F, 0.002F, 0.004F, 0.0005F, 0.003F, 1e-9F};
    const encoding *e = &b->encoding;
    const ulna_type integers = one_in(&b->c, 2) ? ULNA_INT32 : ULNA_INT64;
    const ulna_type types[] = {e->type, e->type, e->weights, e->bias, ULNA_BOOL, ULNA_FLOAT32};
    static const char kinds[] = "XTWBCF";
    const char *found = strchr(kinds, kind);
    ulna_tensor_info info = {found ? types[found - kinds] : integers, *shape};
    if (kind == 'S' && b->x) {
        info = (ulna_tensor_info){b->x->type, *shape, b->x->quantization};
    } else if (kind == 'W' && (e->is_quantized || e->weights != e->type)) {
        info.quantization = choose_quantization(b, info.type, b->is_recurrent ? 0.05F : 0.5F);
        if (shape->rank > 1 && shape->dims[0] <= 65 && one_in(&b->c, 2)) {
            info.quantization = (ulna_quantization){0, 0, (size_t)shape->dims[0],
                                                    b->is_recurrent ? small_scales : scales};
        }
    } else if ((kind == 'X' || kind == 'T') && e->is_quantized) {
        info.quantization = choose_quantization(b, info.type, 2);
    }
    return info;
}

static void fill_constant(builder *b, char kind, const ulna_tensor *constant) {
    fill_values(constant, TAME_VALUES, &b->c.seed);
    const int64_t rank = b->x ? ulna_max_int(b->x->shape.rank, 1) : 1;
    const int64_t first = kind == 'A' ? choose(&b->c, (size_t)rank) : 0;
    const int64_t step = kind == 'A' && one_in(&b->c, 2) ? rank - 1 : 1;
    for (size_t i = 0; i < ulna_tensor_count(constant); i++) {
        if (kind == 'A') {
            ulna_store_integer(constant, i, (first + (step * (int64_t)i)) % rank);
        } else if (kind == 'P' || kind == 'N') {
            const int64_t usual = (kind == 'N') + choose(&b->c, 3);
            ulna_store_integer(constant, i, one_in(&b->c, 8) ? choose_integer(&b->c) : usual);
        } else if (kind == 'F') {
            ulna_store_real(constant, i, 0.25 * (1 + random_below(&b->c.seed, 10)));
        } else if (kind == 'W' && ulna_type_is_float(constant->type)) {
            ulna_store_real(constant, i, ulna_load_real(constant, i) / 4);
        } else if (kind == 'B' && ulna_type_is_integer(constant->type)) {
            ulna_store_integer(constant, i, (int64_t)random_below(&b->c.seed, 8000) - 4000);
        }
    }
}

static const ulna_tensor *new_tensor(builder *b, char kind, const char *dims) {
    const ulna_shape shape = shape_for(b, dims);
    ulna_tensor_info info = info_for(b, kind, &shape);
    if (ulna_shape_count(&shape) > LARGEST_TENSOR) {
        ulna_graph_fail(b->network, ULNA_UNSUPPORTED, "too large to try");
        return NULL;
    }
    const bool is_fed = kind == 'X' || (strchr("TSIC", kind) && one_in(&b->c, 2)) ||
                        (strchr("WB", kind) && one_in(&b->c, 16));
    if (!is_fed) {
        const ulna_tensor *constant = ulna_graph_new_constant(b->network, NULL, &info);
        if (constant) {
            fill_constant(b, kind, constant);
        }
        return constant;
    }
    if (kind == 'X' && b->opens_batch && shape.rank > 1) {
        info.shape.dims[0] = ULNA_UNKNOWN;
    }
    const ulna_tensor *input = ulna_add_input(b->network, ULNA_AUTO_ID, NULL, &info);
    ulna_hint_shape(b->network, input, &shape);
    return input;
}

// An earlier result of a shape that suits, whose sizes the letters then stand for; or NULL.
static const ulna_tensor *earlier_result(builder *b, const char *dims) {
    if (!b->takes_results || !b->result_count || one_in(&b->c, 8)) {
        return NULL;
    }
    const size_t back = one_in(&b->c, 2) ? choose(&b->c, b->result_count) : 0;
    const ulna_tensor *result = b->results[b->result_count - 1 - back];
    const ulna_shape *shape = &result->typical_shape;
    if (*dims == '*') {
        return !b->x || ulna_shape_equal(shape, &b->x->typical_shape) ? result : NULL;
    }
    if (b->x || shape->rank != (int32_t)strcspn(dims, " ?")) {
        return NULL;
    }
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (islower(dims[axis])) {
            b->sizes[dims[axis] - 'a'] = shape->dims[axis];
        }
    }
    return result;
}

static size_t add_inputs(builder *b, const char *text, const ulna_tensor **inputs) {
    size_t count = 0;
    b->x = NULL;
    memset(b->sizes, -1, sizeof b->sizes);
    for (; *text; text += strspn(text, " "), count++) {
        const char *end = text + strcspn(text, " ");
        if (*text != '-' && !(end[-1] == '?' && one_in(&b->c, 2))) {
            inputs[count] = strchr("XT", *text) ? earlier_result(b, text + 1) : NULL;
            inputs[count] = inputs[count] ? inputs[count] : new_tensor(b, *text, text + 1);
        }
        b->x = *text == 'X' ? inputs[count] : b->x;
        text = end;
    }
    return count;
}

_Static_assert(offsetof(ulna_conv_desc, groups) == offsetof(ulna_conv_transpose_desc, groups),
               "set_groups() serves both");

// A convolution's groups follow from its shapes.
static void set_groups(const ulna_layer_spec *spec, void *desc) {
    const bool convolves = spec->op == ULNA_OP_CONV || spec->op == ULNA_OP_CONV_TRANSPOSE;
    if (convolves && spec->inputs[0] && spec->inputs[1]) {
        const ulna_shape *x = &spec->inputs[0]->typical_shape;
        const ulna_shape *weights = &spec->inputs[1]->shape;
        const int64_t each = ulna_max_int(weights->dims[weights->rank - 1], 1);
        ((ulna_conv_desc *)desc)->groups = (int32_t)(x->dims[x->rank - 1] / each);
    }
}

// Float results that may have rounding errors blown up are compared, but not used again. Those of
// extreme attributes are only computed.
static void use_result(builder *b, const ulna_tensor *y, bool is_gentle, bool is_tame) {
    const bool is_float =
        ulna_type_is_float(b->encoding.type) || (y && ulna_type_is_float(y->type));
    const bool goes_on = y && y->type == b->encoding.type && (is_gentle || !is_float) &&
                         ulna_shape_is_known(&y->typical_shape) && b->result_count < MOST_LAYERS;
    if (goes_on) {
        b->results[b->result_count++] = y;
    }
    if (!goes_on || one_in(&b->c, 4)) {
        ulna_add_output(b->network, ULNA_AUTO_ID, is_float && !is_tame ? UNCOMPARED : NULL, y);
    }
}

static bool add_layer(builder *b) {
    const recipe *r = &recipes[choose(&b->c, recipe_count)];
    const ulna_op_def *def = ulna_op_lookup(r->op);
    b->takes_results = r->is_gentle || !ulna_type_is_float(b->encoding.type);
    b->is_recurrent = r->op == ULNA_OP_RNN || r->op == ULNA_OP_GRU || r->op == ULNA_OP_LSTM;
    int64_t desc[32] = {0};
    if (r->desc) {
        memcpy(desc, r->desc, def->desc_size);
    }
    ulna_node *last = b->network->last;
    const ulna_tensor *inputs[MOST_INPUTS] = {0};
    const ulna_tensor *outputs[MOST_OUTPUTS] = {0};
    ulna_layer_spec spec = {
        r->op, NULL, desc, def->desc_size, inputs, 0, r->output_count ? r->output_count : 1};
    spec.input_count = add_inputs(b, r->inputs, inputs);
    set_groups(&spec, desc);
    const bool is_tame = make_odd(&b->c, def, desc, r->is_gentle);
    ulna_add_layer(b->network, &spec, outputs);
    if (outputs[0] && ulna_is_quantized(outputs[0]) && (def->flags & ULNA_COMPUTES)) {
        const ulna_quantization scale = choose_quantization(b, outputs[0]->type, 4);
        outputs[0] = ulna_encode_as(b->network, outputs[0], outputs[0]->type, &scale);
    }
    if (!ulna_graph_ok(b->network)) {
        ulna_graph_roll_back(b->network, last);
        return false;
    }
    // Rounding to 8 bits can make a whole step of an earlier layer's rounding error.
    const ulna_layer *layer = outputs[0] ? outputs[0]->producer : NULL;
    const bool jumps = layer && ulna_dynamic_scope_of(layer) && layer->inputs[0]->producer;
    for (size_t i = 0; i < spec.output_count; i++) {
        use_result(b, outputs[i], r->is_gentle && !jumps, is_tame && !jumps);
    }
    return true;
}

static ulna_status build(ulna_runtime *runtime, ulna_bytes input, ulna_network **network,
                         ulna_error *error) {
    ULNA_TRY(ulna_network_create(runtime, NULL, network, error));
    builder b = {{input}, *network};
    next_record(&b.c);
    b.encoding = CHOOSE(&b.c, encodings);
    b.opens_batch = one_in(&b.c, 4);
    size_t left = 1 + choose(&b.c, MOST_LAYERS);
    for (bool more = true; more && left && ulna_graph_ok(*network); more = next_record(&b.c)) {
        left -= add_layer(&b);
    }
    for (size_t i = 0; i < b.result_count; i++) {
        if (!b.results[i]->reader_count) {
            ulna_add_output(*network, ULNA_AUTO_ID, NULL, b.results[i]);
        }
    }
    return ulna_network_status(*network, error);
}

const fuzz_target graph_target = {"graph", build, .compares = true};
