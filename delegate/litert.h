// As much of LiteRT's C interface as a delegate needs. Its Python package exports no function, so
// all goes through these structs, which TensorFlow Lite shares and which only grow at their ends.
// Each name is LiteRT's own in this project's spelling: litert_int_array is TfLiteIntArray. A test
// holds the layouts and values to the real headers by that rule.
#ifndef ULNA_DELEGATE_LITERT_H
#define ULNA_DELEGATE_LITERT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum litert_status { LITERT_OK = 0, LITERT_ERROR = 1 } litert_status;

enum {
    LITERT_FLOAT32 = 1,
    LITERT_INT32 = 2,
    LITERT_UINT8 = 3,
    LITERT_INT64 = 4,
    LITERT_BOOL = 6,
    LITERT_INT16 = 7,
    LITERT_COMPLEX64 = 8,
    LITERT_INT8 = 9,
    LITERT_FLOAT16 = 10,
    LITERT_FLOAT64 = 11,
    LITERT_UINT64 = 13,
    LITERT_UINT32 = 16,
    LITERT_UINT16 = 17,
    LITERT_INT4 = 18,
    LITERT_BFLOAT16 = 19,
    LITERT_INT2 = 20,
    LITERT_UINT4 = 21,
};

// Types of allocation.
enum { LITERT_MMAP_RO = 1, LITERT_DYNAMIC = 4, LITERT_PERSISTENT_RO = 5, LITERT_CUSTOM = 6 };
enum {
    LITERT_NO_QUANTIZATION = 0,
    LITERT_AFFINE_QUANTIZATION = 1,
    LITERT_BLOCKWISE_QUANTIZATION = 2,
    LITERT_BLOCKWISE_QUANTIZATION_V2 = 4,
};
enum { LITERT_DELEGATE_FLAGS_ALLOW_DYNAMIC_TENSORS = 1 };
enum { LITERT_OPTIONAL_TENSOR = -1 };

typedef struct litert_context litert_context;
typedef struct litert_delegate litert_delegate;

// LiteRT frees those that it is given with free().
typedef struct litert_int_array {
    int size;
    int data[];
} litert_int_array;

typedef struct litert_float_array {
    int size;
    float data[];
} litert_float_array;

// ---- Tensors

typedef struct litert_quantization_params {
    float scale;
    int32_t zero_point;
} litert_quantization_params;

typedef struct litert_affine_quantization {
    litert_float_array *scale;
    litert_int_array *zero_point;
    int32_t quantized_dimension;
} litert_affine_quantization;

// The scales and zero points are other tensors.
typedef struct litert_blockwise_quantization {
    int32_t scale;
    int32_t zero_point;
    int32_t blocksize;
    int32_t quantized_dimension;
} litert_blockwise_quantization;

// It begins like the first version.
typedef struct litert_blockwise_quantization_v2 {
    int32_t scale;
    int32_t zero_point;
    int32_t blocksize;
    int32_t quantized_dimension;
    litert_int_array *block_shape;
} litert_blockwise_quantization_v2;

typedef struct litert_quantization {
    int type;
    void *params;
} litert_quantization;

typedef struct litert_dimension_metadata {
    int format;
    int dense_size;
    litert_int_array *array_segments;
    litert_int_array *array_indices;
} litert_dimension_metadata;

typedef struct litert_sparsity {
    litert_int_array *traversal_order;
    litert_int_array *block_map;
    litert_dimension_metadata *dim_metadata;
    int dim_metadata_size;
} litert_sparsity;

typedef struct litert_tensor {
    int type;
    void *data;
    litert_int_array *dims;
    litert_quantization_params params;
    int allocation_type;
    size_t bytes;
    const void *allocation;
    const char *name;
    litert_delegate *delegate;
    int buffer_handle;
    bool data_is_stale;
    bool is_variable;
    litert_quantization quantization;
    litert_sparsity *sparsity;
    const litert_int_array *dims_signature;
} litert_tensor;

// ---- Nodes

typedef struct litert_node {
    litert_int_array *inputs;
    litert_int_array *outputs;
    litert_int_array *intermediates;
    litert_int_array *temporaries;
    void *user_data;
    void *builtin_data;
    const void *custom_initial_data;
    int custom_initial_data_size;
    litert_delegate *delegate;
} litert_node;

// It is passed by value, so it must be whole.
typedef struct litert_registration {
    void *(*init)(litert_context *context, const char *buffer, size_t length);
    void (*free)(litert_context *context, void *user_data);
    litert_status (*prepare)(litert_context *context, litert_node *node);
    litert_status (*invoke)(litert_context *context, litert_node *node);
    const void *profiling_string;
    int32_t builtin_code;
    const char *custom_name;
    int version;
    void *registration_external;
    const void *async_kernel;
    uint64_t inplace_operator;
} litert_registration;

// ---- Delegates

typedef struct litert_delegate_params {
    litert_delegate *delegate;
    litert_int_array *nodes_to_replace;
    litert_int_array *input_tensors;
    litert_int_array *output_tensors;
} litert_delegate_params;

// One subgraph. Its nodes can be asked for only within a delegate's `prepare`.
struct litert_context {
    size_t tensors_size;
    litert_status (*get_execution_plan)(litert_context *context, litert_int_array **plan);
    litert_tensor *tensors;
    void *impl;
    litert_status (*resize_tensor)(litert_context *context, litert_tensor *tensor,
                                   litert_int_array *dims);
    void (*report_error)(litert_context *context, const char *format, ...);
    const void *add_tensors;
    litert_status (*get_node_and_registration)(litert_context *context, int index,
                                               litert_node **node,
                                               litert_registration **registration);
    litert_status (*replace_node_subsets_with_delegate_kernels)(litert_context *context,
                                                                litert_registration registration,
                                                                const litert_int_array *nodes,
                                                                litert_delegate *delegate);
    int recommended_num_threads;
    const void *get_external_context;
    const void *set_external_context;
    bool allow_fp32_relax_to_fp16;
    void *profiler;
    const void *allocate_persistent_buffer;
    const void *allocate_buffer_for_eval;
    const void *request_scratch_buffer_in_arena;
    const void *get_scratch_buffer;
    const void *resize_tensor_explicit;
    litert_status (*preview_delegate_partitioning)(litert_context *context,
                                                   const litert_int_array *nodes,
                                                   litert_delegate_params **partitions, int *count);
};

struct litert_delegate {
    void *data;
    litert_status (*prepare)(litert_context *context, litert_delegate *delegate);
    const void *copy_from_buffer_handle;
    const void *copy_to_buffer_handle;
    const void *free_buffer_handle;
    int64_t flags;
    void *opaque_delegate_builder;
};

#endif
