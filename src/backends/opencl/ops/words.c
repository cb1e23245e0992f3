#include "backends/opencl/ops/words.h"

#include <ulna/ops/moving.h>

size_t ulna_opencl_define_word(opencl_call *call, size_t bytes) {
    static const char *const names[] = {"uchar", "ushort", "uint", "uint2", "uint4"};
    const int power = __builtin_ctzll(bytes | OPENCL_WIDEST_WORD);
    ulna_opencl_write(call, "#define WORD %s\n", names[power]);
    return (size_t)1 << power;
}

// It is what `ref` pads an empty tensor with.
ulna_status ulna_opencl_pack_filler(const opencl_model *model, const ulna_layer *layer,
                                    const ulna_tensor *value, void *packed, ulna_error *error) {
    ulna_tensor empty = *layer->outputs[0];
    ulna_tensor padded = empty;
    const size_t size = ulna_max_size(opencl_element_size(&padded), 1);
    int64_t amounts[] = {0, (int64_t)(OPENCL_WIDEST_WORD / size)};
    const ulna_tensor pads = {.type = ULNA_INT64, .shape = ULNA_SHAPE(2), .data = amounts};
    empty.shape = (ulna_shape)ULNA_SHAPE(0);
    padded.shape = (ulna_shape)ULNA_SHAPE(amounts[1]);
    empty.data = padded.data = packed;
    const ulna_layer pad = {.op = ULNA_OP_PAD,
                            .name = layer->name,
                            .desc = &(ulna_pad_desc){ULNA_PAD_CONSTANT},
                            .input_count = 4,
                            .inputs = (const ulna_tensor *[]){&empty, &pads, value, NULL},
                            .output_count = 1,
                            .outputs = (const ulna_tensor *[]){&padded}};
    return model->host->evaluate(model->host, &pad, error);
}
