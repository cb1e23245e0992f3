// The rules on arithmetic, in the order in which they are tried.
#include "optimize/passes/arithmetic.h"

ulna_rule *const ulna_arithmetic_rules[] = {
    ulna_simplify_conversion,
    ulna_quantize_before_clamp,
    ulna_make_integer_layer,
    ulna_sink_dequantize,
    ulna_keep_weights_quantized,
    ulna_simplify_clamp,
    ulna_fold_pad,
    ulna_recognize_activation,
    ulna_recognize_norm,
    ulna_recognize_instance_norm,
    ulna_fold_affine,
    ulna_raise_stride,
    ulna_recognize_attention,
    ulna_pack_heads,
    NULL,
};

ulna_rule *const ulna_minor_1_rules[] = {ulna_recognize_broadcasting_attention, NULL};
