// Tensors: element types, shapes and quantisation. Elements are dense and row-major.
// Everything here is inline, so a plug-in can use it without linking to the library.
#ifndef ULNA_TENSOR_H
#define ULNA_TENSOR_H

#include <ulna/status.h>

ULNA_BEGIN_DECLS

typedef enum ulna_type {
    ULNA_FLOAT32 = 1,
    ULNA_FLOAT16 = 2,
    ULNA_BFLOAT16 = 3,
    ULNA_FLOAT64 = 4,
    ULNA_BOOL = 5, // one byte; anything but 0 is true
    ULNA_INT8 = 6,
    ULNA_UINT8 = 7,
    ULNA_INT16 = 8,
    ULNA_UINT16 = 9,
    ULNA_INT32 = 10,
    ULNA_UINT32 = 11,
    ULNA_INT64 = 12,
    ULNA_UINT64 = 13,
    ULNA_INT4 = 14, // two to a byte, the earlier in the low half, with no padding between rows
    ULNA_UINT4 = 15,
    ULNA_COMPLEX64 = 16, // two float32: real, imaginary
} ulna_type;

#define ULNA_MAX_RANK 8
#define ULNA_UNKNOWN (-1) // a dimension or a rank that only a run will tell

typedef struct ulna_shape {
    int32_t rank; // 0 is a scalar
    int64_t dims[ULNA_MAX_RANK];
} ulna_shape;

// An initialiser: `ulna_shape shape = ULNA_SHAPE(ULNA_UNKNOWN, 224, 224, 3);`
// clang-format off
#define ULNA_SHAPE(...) {ULNA_INTERNAL_NINTH(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0), {__VA_ARGS__}}
#define ULNA_INTERNAL_NINTH(a, b, c, d, e, f, g, h, ninth, ...) ninth
// clang-format on

// real = scale * (stored - zero_point). All zero means that the tensor is not quantised.
typedef struct ulna_quantization {
    float scale; // for the whole tensor, when `count` is 0
    int32_t zero_point;
    size_t count; // of `scales`, and of `zero_points`
    const float *scales;
    const int32_t *zero_points; // NULL: `zero_point` goes with every scale
    int32_t axis;
    // 0: one scale for each index of `axis`. Otherwise one for each run of this many along `axis`,
    // and `scales` is shaped like the tensor, with that dimension divided and rounded up.
    int32_t block_size;
} ulna_quantization;

// What a caller states about a tensor.
typedef struct ulna_tensor_info {
    ulna_type type;
    ulna_shape shape;
    ulna_quantization quantization;
} ulna_tensor_info;

typedef struct ulna_layer ulna_layer;
typedef struct ulna_memory_kind ulna_memory_kind;

// Where a tensor is during a run. With no kind it is in host memory, at the tensor's `data`.
typedef struct ulna_storage {
    const ulna_memory_kind *kind;
    void *buffer;
    size_t offset;
} ulna_storage;

// A tensor of a network, model or session. Only the library makes these; fields may be appended.
typedef struct ulna_tensor {
    const char *name; // never NULL; may be empty
    ulna_type type;
    ulna_shape shape;
    ulna_quantization quantization;
    void *data; // the elements, aligned for the type, where the host can see them; else NULL
    ulna_storage storage;
    ulna_shape typical_shape;     // a guess at `shape` that guides packing; may be partly unknown
    const char *const *dim_names; // NULL, or a name (or NULL) for each dimension
    const ulna_layer *producer;   // NULL for an input, a state or a constant
    const ulna_layer *reader;     // one of the layers that read it, or NULL
    size_t reader_count;          // every use: as a layer's input, an output or a next state
    size_t index;                 // unique within its network
    bool is_constant;             // the same value in every run, whatever the inputs' shapes
} ulna_tensor;

// 0 for a value that is not a type.
static inline size_t ulna_type_bits(ulna_type type) {
    static const uint8_t bits[] = {0, 32, 16, 16, 64, 8, 8, 8, 16, 16, 32, 32, 64, 64, 4, 4, 64};
    return (size_t)type < sizeof bits ? bits[type] : 0;
}

// NumPy's name for the type, where it has one.
static inline const char *ulna_type_name(ulna_type type) {
    static const char *const names[] = {"unknown", "float32",  "float16", "bfloat16", "float64",
                                        "bool",    "int8",     "uint8",   "int16",    "uint16",
                                        "int32",   "uint32",   "int64",   "uint64",   "int4",
                                        "uint4",   "complex64"};
    return names[ulna_type_bits(type) ? type : 0];
}

static inline bool ulna_type_is_float(ulna_type type) {
    return type >= ULNA_FLOAT32 && type <= ULNA_FLOAT64;
}

static inline bool ulna_type_is_integer(ulna_type type) {
    return type >= ULNA_INT8 && type <= ULNA_UINT4;
}

// The number of elements, or ULNA_UNKNOWN. The library refuses shapes for which it would overflow.
static inline int64_t ulna_shape_count(const ulna_shape *shape) {
    uint64_t count = 1;
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] < 0) {
            return ULNA_UNKNOWN;
        }
        count *= (uint64_t)shape->dims[axis];
    }
    return shape->rank < 0 ? ULNA_UNKNOWN : (int64_t)count;
}

static inline bool ulna_shape_is_known(const ulna_shape *shape) {
    return ulna_shape_count(shape) != ULNA_UNKNOWN;
}

// Unknown equals unknown here, so this proves two sizes equal only if they are known.
static inline bool ulna_shape_equal(const ulna_shape *a, const ulna_shape *b) {
    bool equal = a->rank == b->rank;
    for (int32_t axis = 0; equal && axis < a->rank; axis++) {
        equal = a->dims[axis] == b->dims[axis];
    }
    return equal;
}

// A shape as "[1,?,224,3]", or "[...]" for an unknown rank: use `ulna_shape_text(&shape).text`
// within one expression.
typedef struct ulna_shape_label {
    char text[(ULNA_MAX_RANK * 21) + 8];
} ulna_shape_label;

ULNA_COLD static inline ulna_shape_label ulna_shape_text(const ulna_shape *shape) {
    ulna_shape_label label = {"[..."};
    size_t length = shape->rank < 0 ? 4 : 1;
    for (int32_t axis = 0; axis < shape->rank && axis < ULNA_MAX_RANK; axis++) {
        char *end = label.text + length;
        const char *comma = axis ? "," : "";
        const long long dim = shape->dims[axis];
        length += (size_t)(dim < 0 ? snprintf(end, 22, "%s?", comma)
                                   : snprintf(end, 22, "%s%lld", comma, dim));
    }
    label.text[length] = ']';
    label.text[length + 1] = '\0';
    return label;
}

// The number of elements, and of bytes; both are 0 while the shape is unknown.
static inline size_t ulna_tensor_count(const ulna_tensor *tensor) {
    const int64_t count = ulna_shape_count(&tensor->shape);
    return count < 0 ? 0 : (size_t)count;
}

static inline size_t ulna_tensor_bytes(const ulna_tensor *tensor) {
    return (size_t)((((uint64_t)ulna_tensor_count(tensor) * ulna_type_bits(tensor->type)) + 7) / 8);
}

// An element of a parameter such as a shape or a list of axes: an int32 or int64 tensor with data.
static inline int64_t ulna_parameter_at(const ulna_tensor *tensor, size_t index) {
    return tensor->type == ULNA_INT32 ? ((const int32_t *)tensor->data)[index]
                                      : ((const int64_t *)tensor->data)[index];
}

static inline bool ulna_is_quantized(const ulna_tensor *tensor) {
    return tensor->quantization.scale != 0 || tensor->quantization.count != 0;
}

// The scale and zero point of a channel or block; `index` is ignored if the tensor has only one.
static inline float ulna_scale_at(const ulna_quantization *quantization, size_t index) {
    return quantization->count ? quantization->scales[index] : quantization->scale;
}

static inline int32_t ulna_zero_point_at(const ulna_quantization *quantization, size_t index) {
    return quantization->count && quantization->zero_points ? quantization->zero_points[index]
                                                            : quantization->zero_point;
}

// Whether the same stored bytes mean the same values in both tensors.
static inline bool ulna_same_encoding(const ulna_tensor *a, const ulna_tensor *b) {
    const ulna_quantization *p = &a->quantization;
    const ulna_quantization *q = &b->quantization;
    bool same = a->type == b->type && p->count == q->count &&
                (!p->count || (p->axis == q->axis && p->block_size == q->block_size));
    for (size_t i = 0; same && (i == 0 || i < p->count); i++) {
        same = ulna_scale_at(p, i) == ulna_scale_at(q, i) &&
               ulna_zero_point_at(p, i) == ulna_zero_point_at(q, i);
    }
    return same;
}

ULNA_END_DECLS

#endif
