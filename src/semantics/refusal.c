#include "semantics/refusal.h"

#include "base/errors.h"

enum { MOST_INPUTS = 8 }; // that are looked at

static bool is_named_alike(const ulna_tensor *a, const ulna_tensor *b) {
    return a && a->type == b->type && ulna_is_quantized(a) == ulna_is_quantized(b) &&
           !a->quantization.count == !b->quantization.count &&
           !a->quantization.block_size == !b->quantization.block_size;
}

static void append_encoding(ulna_error *reason, const char *before, const ulna_tensor *tensor) {
    const char *scales = tensor->quantization.block_size ? "block-" : "per-axis ";
    ulna_error_append(reason, "%s%s%s%s", before, tensor->quantization.count ? scales : "",
                      ulna_is_quantized(tensor) ? "quantised " : "", ulna_type_name(tensor->type));
}

void ulna_refuse_types(const ulna_layer *layer, const char *kind, ulna_error *reason) {
    const ulna_tensor *first = ulna_optional_input(layer, 0);
    ulna_error_set(reason, ULNA_UNSUPPORTED, "no kernel for %s", kind);
    if (!reason || !first) {
        return;
    }
    append_encoding(reason, " on ", first);
    const char *joint = " with ";
    for (size_t i = 1; i < layer->input_count && i < MOST_INPUTS; i++) {
        const ulna_tensor *input = layer->inputs[i];
        // Plain int32 and int64 beside other types are indexes, axes or a bias.
        bool is_new = input && (ulna_is_quantized(input) ||
                                (input->type != ULNA_INT32 && input->type != ULNA_INT64));
        for (size_t earlier = 0; is_new && earlier < i; earlier++) {
            is_new = !is_named_alike(layer->inputs[earlier], input);
        }
        if (is_new) {
            append_encoding(reason, joint, input);
            joint = " and ";
        }
    }
    if (layer->output_count && !is_named_alike(first, layer->outputs[0])) {
        append_encoding(reason, ", giving ", layer->outputs[0]);
    }
}
