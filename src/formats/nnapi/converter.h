// What the parts of the converter share, beyond what a mapping sees.
#ifndef ULNA_FORMATS_NNAPI_CONVERTER_H
#define ULNA_FORMATS_NNAPI_CONVERTER_H

#include "formats/nnapi/mapping.h"

typedef struct ulna_nnapi_converter {
    ulna_nnapi_model model;
    ulna_network *root;
    ulna_arena scratch;
    ulna_bytes *pools;
    ulna_origin origin; // the operation of the main graph that is being converted
    ulna_nnapi_verdict *verdicts;
} ulna_nnapi_converter;

// Checks an operation, and tells which form of its signature it has. Unless `may_omit_any`, it must
// also have a value wherever the signature wants one.
ulna_status ulna_nnapi_match(const ulna_nnapi_graph *graph, const ulna_nnapi_operation *operation,
                             bool may_omit_any, int *form, ulna_error *error);

ulna_status ulna_nnapi_check_list(const ulna_nnapi_graph *graph, ulna_nnapi_list list,
                                  ulna_error *error);

// Fills in `pools`. The root network keeps what is mapped.
ulna_status ulna_nnapi_map_pools(ulna_nnapi_converter *converter, ulna_error *error);

// For an operand whose value is inline or in a pool.
const ulna_tensor *ulna_nnapi_constant(const ulna_nnapi_converter *converter, ulna_network *network,
                                       const ulna_nnapi_operand *operand);

#endif
