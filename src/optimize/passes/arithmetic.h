// Simplifications of the layers that compute.
#ifndef ULNA_OPTIMIZE_PASSES_ARITHMETIC_H
#define ULNA_OPTIMIZE_PASSES_ARITHMETIC_H

#include "optimize/passes/passes.h"

ulna_rule ulna_simplify_conversion;
ulna_rule ulna_sink_dequantize;
ulna_rule ulna_make_integer_layer;
ulna_rule ulna_keep_weights_quantized;
ulna_rule ulna_simplify_clamp;
ulna_rule ulna_quantize_before_clamp;
ulna_rule ulna_fold_pad;
ulna_rule ulna_fold_affine;
ulna_rule ulna_raise_stride;
ulna_rule ulna_recognize_activation;
ulna_rule ulna_recognize_norm;
ulna_rule ulna_recognize_instance_norm;
ulna_rule ulna_recognize_attention;
ulna_rule ulna_recognize_broadcasting_attention;
ulna_rule ulna_pack_heads;

#endif
