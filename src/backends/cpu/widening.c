#include "backends/cpu/widening.h"

ulna_status ulna_cpu_widen(const cpu_model *model, const ulna_tensor *from, float *to,
                           ulna_error *error) {
    if (!from) {
        return ULNA_OK;
    }
    const ulna_tensor wide = {.name = "", .type = ULNA_FLOAT32, .shape = from->shape, .data = to};
    const ulna_layer convert = {.op = ULNA_OP_CONVERT,
                                .name = from->name,
                                .input_count = 1,
                                .inputs = &from,
                                .output_count = 1,
                                .outputs = (const ulna_tensor *[]){&wide}};
    return model->host->evaluate(model->host, &convert, error);
}
