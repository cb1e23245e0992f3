// LiteRT's codes for built-in operators, and the structs into which it parses their options: a
// node's `builtin_data`. Names follow the rule of litert.h.
#ifndef ULNA_DELEGATE_LITERT_BUILTINS_H
#define ULNA_DELEGATE_LITERT_BUILTINS_H

#include <stdbool.h>
#include <stdint.h>

// Only those that the delegate must tell apart.
enum {
    LITERT_BUILTIN_ADD = 0,
    LITERT_BUILTIN_AVERAGE_POOL_2D = 1,
    LITERT_BUILTIN_CONCATENATION = 2,
    LITERT_BUILTIN_CONV_2D = 3,
    LITERT_BUILTIN_DEPTHWISE_CONV_2D = 4,
    LITERT_BUILTIN_DEPTH_TO_SPACE = 5,
    LITERT_BUILTIN_FULLY_CONNECTED = 9,
    LITERT_BUILTIN_L2_NORMALIZATION = 11,
    LITERT_BUILTIN_L2_POOL_2D = 12,
    LITERT_BUILTIN_LOCAL_RESPONSE_NORMALIZATION = 13,
    LITERT_BUILTIN_LSTM = 16,
    LITERT_BUILTIN_MAX_POOL_2D = 17,
    LITERT_BUILTIN_MUL = 18,
    LITERT_BUILTIN_RESHAPE = 22,
    LITERT_BUILTIN_RESIZE_BILINEAR = 23,
    LITERT_BUILTIN_RNN = 24,
    LITERT_BUILTIN_SOFTMAX = 25,
    LITERT_BUILTIN_SPACE_TO_DEPTH = 26,
    LITERT_BUILTIN_SVDF = 27,
    LITERT_BUILTIN_CUSTOM = 32,
    LITERT_BUILTIN_UNIDIRECTIONAL_SEQUENCE_RNN = 35,
    LITERT_BUILTIN_GATHER = 36,
    LITERT_BUILTIN_MEAN = 40,
    LITERT_BUILTIN_SUB = 41,
    LITERT_BUILTIN_DIV = 42,
    LITERT_BUILTIN_SQUEEZE = 43,
    LITERT_BUILTIN_UNIDIRECTIONAL_SEQUENCE_LSTM = 44,
    LITERT_BUILTIN_STRIDED_SLICE = 45,
    LITERT_BUILTIN_BIDIRECTIONAL_SEQUENCE_RNN = 46,
    LITERT_BUILTIN_SPLIT = 49,
    LITERT_BUILTIN_BIDIRECTIONAL_SEQUENCE_LSTM = 52,
    LITERT_BUILTIN_CAST = 53,
    LITERT_BUILTIN_ARG_MAX = 56,
    LITERT_BUILTIN_TRANSPOSE_CONV = 67,
    LITERT_BUILTIN_SPARSE_TO_DENSE = 68,
    LITERT_BUILTIN_SUM = 74,
    LITERT_BUILTIN_SHAPE = 77,
    LITERT_BUILTIN_ARG_MIN = 79,
    LITERT_BUILTIN_FAKE_QUANT = 80,
    LITERT_BUILTIN_REDUCE_PROD = 81,
    LITERT_BUILTIN_REDUCE_MAX = 82,
    LITERT_BUILTIN_PACK = 83,
    LITERT_BUILTIN_ONE_HOT = 85,
    LITERT_BUILTIN_UNPACK = 88,
    LITERT_BUILTIN_REDUCE_MIN = 89,
    LITERT_BUILTIN_REDUCE_ANY = 91,
    LITERT_BUILTIN_RESIZE_NEAREST_NEIGHBOR = 97,
    LITERT_BUILTIN_LEAKY_RELU = 98,
    LITERT_BUILTIN_MIRROR_PAD = 100,
    LITERT_BUILTIN_SPLIT_V = 102,
    LITERT_BUILTIN_UNIQUE = 103,
    LITERT_BUILTIN_REVERSE_SEQUENCE = 112,
    LITERT_BUILTIN_IF = 118,
    LITERT_BUILTIN_WHILE = 119,
    LITERT_BUILTIN_BATCH_MATMUL = 126,
    LITERT_BUILTIN_CUMSUM = 128,
    LITERT_BUILTIN_CALL_ONCE = 129,
    LITERT_BUILTIN_CONV_3D = 132,
    LITERT_BUILTIN_REDUCE_ALL = 140,
    LITERT_BUILTIN_CONV_3D_TRANSPOSE = 141,
    LITERT_BUILTIN_VAR_HANDLE = 142,
    LITERT_BUILTIN_READ_VARIABLE = 143,
    LITERT_BUILTIN_ASSIGN_VARIABLE = 144,
    LITERT_BUILTIN_RANDOM_STANDARD_NORMAL = 146,
    LITERT_BUILTIN_BUCKETIZE = 147,
    LITERT_BUILTIN_RANDOM_UNIFORM = 148,
    LITERT_BUILTIN_MULTINOMIAL = 149,
    LITERT_BUILTIN_GELU = 150,
    LITERT_BUILTIN_STABLEHLO_COMPOSITE = 206,
};

typedef struct litert_add_params {
    int activation;
    bool pot_scale_int16;
} litert_add_params;

typedef struct litert_arg_max_params {
    int output_type;
} litert_arg_max_params;

typedef struct litert_arg_min_params {
    int output_type;
} litert_arg_min_params;

typedef struct litert_batch_mat_mul_params {
    bool adj_x, adj_y, asymmetric_quantize_inputs;
} litert_batch_mat_mul_params;

typedef struct litert_bidirectional_sequence_lstm_params {
    int activation;
    float cell_clip, proj_clip;
    bool merge_outputs, time_major, asymmetric_quantize_inputs;
} litert_bidirectional_sequence_lstm_params;

typedef struct litert_bidirectional_sequence_rnn_params {
    bool time_major;
    int activation;
    bool merge_outputs, asymmetric_quantize_inputs;
} litert_bidirectional_sequence_rnn_params;

typedef struct litert_bucketize_params {
    int num_boundaries;
    const float *boundaries;
} litert_bucketize_params;

typedef struct litert_concatenation_params {
    int axis, activation;
} litert_concatenation_params;

typedef struct litert_conv_params {
    int padding, stride_width, stride_height, activation;
    int dilation_width_factor, dilation_height_factor, quantized_bias_type;
} litert_conv_params;

typedef struct litert_conv_3d_params {
    int padding, stride_width, stride_height, stride_depth;
    int dilation_width_factor, dilation_height_factor, dilation_depth_factor, activation;
} litert_conv_3d_params;

typedef struct litert_cumsum_params {
    bool exclusive, reverse;
} litert_cumsum_params;

typedef struct litert_depth_to_space_params {
    int block_size;
} litert_depth_to_space_params;

typedef struct litert_depthwise_conv_params {
    int padding, stride_width, stride_height, depth_multiplier, activation;
    int dilation_width_factor, dilation_height_factor;
} litert_depthwise_conv_params;

typedef struct litert_div_params {
    int activation;
} litert_div_params;

typedef struct litert_fake_quant_params {
    float min, max;
    int num_bits;
    bool narrow_range;
} litert_fake_quant_params;

typedef struct litert_fully_connected_params {
    int activation, weights_format;
    bool keep_num_dims, asymmetric_quantize_inputs;
    int quantized_bias_type;
    const uint8_t *quant_spec;
} litert_fully_connected_params;

typedef struct litert_gather_params {
    int axis, batch_dims;
} litert_gather_params;

typedef struct litert_gelu_params {
    bool approximate;
} litert_gelu_params;

typedef struct litert_l2_norm_params {
    int activation;
} litert_l2_norm_params;

typedef struct litert_leaky_relu_params {
    float alpha;
} litert_leaky_relu_params;

typedef struct litert_local_response_norm_params {
    int radius;
    float bias, alpha, beta;
} litert_local_response_norm_params;

typedef struct litert_lstm_params {
    int activation;
    float cell_clip, proj_clip;
    int kernel_type;
    bool asymmetric_quantize_inputs;
} litert_lstm_params;

typedef struct litert_mirror_padding_params {
    int mode;
} litert_mirror_padding_params;

typedef struct litert_mul_params {
    int activation;
} litert_mul_params;

typedef struct litert_one_hot_params {
    int axis;
} litert_one_hot_params;

typedef struct litert_pack_params {
    int values_count, axis;
} litert_pack_params;

typedef struct litert_pool_params {
    int padding, stride_width, stride_height, filter_width, filter_height, activation;
} litert_pool_params;

typedef struct litert_reducer_params {
    bool keep_dims;
} litert_reducer_params;

typedef struct litert_reshape_params {
    int32_t shape[8];
    int num_dimensions;
} litert_reshape_params;

typedef struct litert_resize_bilinear_params {
    bool align_corners, half_pixel_centers;
} litert_resize_bilinear_params;

typedef struct litert_resize_nearest_neighbor_params {
    bool align_corners, half_pixel_centers;
} litert_resize_nearest_neighbor_params;

typedef struct litert_reverse_sequence_params {
    int seq_dim, batch_dim;
} litert_reverse_sequence_params;

typedef struct litert_rnn_params {
    int activation;
    bool asymmetric_quantize_inputs;
} litert_rnn_params;

typedef struct litert_sequence_rnn_params {
    bool time_major;
    int activation;
    bool asymmetric_quantize_inputs;
} litert_sequence_rnn_params;

typedef struct litert_shape_params {
    int out_type;
} litert_shape_params;

typedef struct litert_softmax_params {
    float beta;
} litert_softmax_params;

typedef struct litert_space_to_depth_params {
    int block_size;
} litert_space_to_depth_params;

typedef struct litert_sparse_to_dense_params {
    bool validate_indices;
} litert_sparse_to_dense_params;

typedef struct litert_split_params {
    int num_splits;
} litert_split_params;

typedef struct litert_split_v_params {
    int num_splits;
} litert_split_v_params;

typedef struct litert_squeeze_params {
    int32_t squeeze_dims[8];
    int num_squeeze_dims;
} litert_squeeze_params;

typedef struct litert_strided_slice_params {
    int begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask;
    bool offset;
} litert_strided_slice_params;

typedef struct litert_sub_params {
    int activation;
    bool pot_scale_int16;
} litert_sub_params;

typedef struct litert_svdf_params {
    int rank, activation;
    bool asymmetric_quantize_inputs;
} litert_svdf_params;

typedef struct litert_transpose_conv_params {
    int padding, stride_width, stride_height, activation, quantized_bias_type;
} litert_transpose_conv_params;

typedef struct litert_unidirectional_sequence_lstm_params {
    int activation;
    float cell_clip, proj_clip;
    bool time_major, asymmetric_quantize_inputs, diagonal_recurrent_tensors;
} litert_unidirectional_sequence_lstm_params;

typedef struct litert_unique_params {
    int index_out_type;
} litert_unique_params;

typedef struct litert_unpack_params {
    int num, axis;
} litert_unpack_params;

#endif
