// The target for the command's .npy reader. What it reads is added to an input of the same kind.
#include "data/npy.h"
#include "fuzz/target.h"
#include "memory.h"

#include <stdlib.h>
#include <string.h>

static ulna_status build(ulna_runtime *runtime, const array *values, ulna_network **network,
                         ulna_error *error) {
    ULNA_TRY(ulna_network_create(runtime, NULL, network, error));
    const ulna_tensor_info info = {values->type, values->shape};
    const ulna_tensor *read =
        ulna_add_constant(*network, "read", &info, values->data, array_bytes(values));
    const ulna_tensor *fed = ulna_add_input(*network, ULNA_AUTO_ID, "fed", &info);
    ulna_add_output(*network, ULNA_AUTO_ID, NULL,
                    ulna_add_binary(*network, NULL, ULNA_ADD, read, fed));
    return ulna_network_status(*network, error);
}

static ulna_status read_array(ulna_runtime *runtime, ulna_bytes input, ulna_network **network,
                              ulna_error *error) {
    const file_content file = {"input", allocate(input.size + 1), input.size};
    memcpy(file.bytes, input.data, input.size);
    array values = {0};
    ulna_status status = npy_parse(&file, &values, error);
    status = status ? status : build(runtime, &values, network, error);
    free(values.data);
    free(file.bytes);
    return status;
}

const fuzz_target npy_target = {"npy", read_array};
