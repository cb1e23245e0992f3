// Holds an operation to its mapping's signature, whose notation table.h gives.
#include "formats/nnapi/converter.h"

#include <stdlib.h>
#include <string.h>

typedef struct matcher {
    const ulna_nnapi_graph *graph;
    const ulna_nnapi_mapping *mapping;
    int32_t type;     // that T stands for; -1 until one is met
    uint32_t rank;    // the highest of any T
    uint32_t missing; // 1 + the first input that is omitted and may not be
} matcher;

static uint32_t types_of(const matcher *m, char letter) {
    static const uint32_t fixed[] = {['I'] = INTS,
                                     ['B'] = BOOLS,
                                     ['S'] = 1 << NN_QUANT8_SYMM,
                                     ['H'] = 1 << NN_QUANT16_SYMM,
                                     ['X'] = TENSORS,
                                     ['D'] = FLOATS,
                                     ['K'] = FLOATS | INTS | (1 << NN_QUANT8_ASYMM),
                                     ['A'] = (1 << NN_MODEL) - 1,
                                     ['i'] = 1 << NN_SCALAR_INT32,
                                     ['f'] = 1 << NN_SCALAR_FLOAT32,
                                     ['b'] = 1 << NN_SCALAR_BOOL,
                                     ['m'] = 1 << NN_MODEL};
    const uint32_t own = m->type < 0 ? m->mapping->types : 1U << m->type;
    const uint32_t scalar = 1U << (m->type == NN_FLOAT16 ? NN_SCALAR_FLOAT16 : NN_SCALAR_FLOAT32);
    switch (letter) {
    case 'T':
        return own;
    case 'W':
        return own & QUANTS ? own | (1U << NN_QUANT8_PER_CHANNEL) : own;
    case 'C':
        return own & FLOATS ? own : INTS;
    case 'R':
        return own & FLOATS ? own : 1U << NN_QUANT16_ASYMM;
    case 'F':
        return scalar;
    case 'N':
        return own & FLOATS ? scalar : fixed['i'];
    default:
        return fixed[(size_t)letter];
    }
}

static bool take(matcher *m, char letter, bool is_optional, ulna_nnapi_list list, uint32_t at) {
    const ulna_nnapi_operand *operand = &m->graph->operands[list.indices[at]];
    if (operand->type < 0 || operand->type > NN_MODEL ||
        !(types_of(m, letter) >> operand->type & 1)) {
        return false;
    }
    if (letter == 'T') {
        m->type = operand->type;
        m->rank = operand->rank > m->rank ? operand->rank : m->rank;
    }
    if (operand->source == ULNA_NNAPI_OMITTED && !is_optional && !m->missing) {
        m->missing = at + 1;
    }
    return true;
}

static bool fits(matcher *m, const char *pattern, ulna_nnapi_list list) {
    uint32_t at = 0;
    while (!strchr("> ", *pattern)) {
        const char letter = *pattern++;
        if (letter == '|') {
            if (at == list.count) {
                return true;
            }
            continue;
        }
        const bool is_optional = *pattern == '?';
        pattern += is_optional;
        const bool is_open = *pattern == '*';
        unsigned long wanted = 1;
        if (*pattern >= '0' && *pattern <= '9') {
            wanted = strtoul(pattern, NULL, 10);
        }
        pattern += strspn(pattern, "*0123456789");
        unsigned long taken = 0;
        while ((is_open || taken < wanted) && at < list.count &&
               take(m, letter, is_optional, list, at)) {
            at++;
            taken++;
        }
        if (!is_open && taken < wanted) {
            return false;
        }
    }
    return at == list.count;
}

static ulna_status check_limits(const matcher *m, bool may_omit_any, ulna_error *error) {
    if (m->mapping->max_rank && m->rank > m->mapping->max_rank) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "NNAPI limits its tensors to rank %u, not %u",
                         m->mapping->max_rank, m->rank);
    }
    if (m->missing && !may_omit_any) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "input %u cannot be omitted", m->missing - 1);
    }
    return ULNA_OK;
}

ulna_status ulna_nnapi_check_list(const ulna_nnapi_graph *graph, ulna_nnapi_list list,
                                  ulna_error *error) {
    for (uint32_t i = 0; i < list.count; i++) {
        if (list.indices[i] >= graph->operand_count) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "there is no operand %u among %zu",
                             list.indices[i], graph->operand_count);
        }
    }
    return ULNA_OK;
}

ulna_status ulna_nnapi_match(const ulna_nnapi_graph *graph, const ulna_nnapi_operation *operation,
                             bool may_omit_any, int *form, ulna_error *error) {
    ULNA_TRY(ulna_nnapi_check_list(graph, operation->inputs, error));
    ULNA_TRY(ulna_nnapi_check_list(graph, operation->outputs, error));
    const ulna_nnapi_mapping *mapping = ulna_nnapi_find_mapping(operation->code);
    if (!mapping) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL, "NNAPI has no operation %d", operation->code);
    }
    if (!mapping->map) {
        return ULNA_OK;
    }
    *form = 0;
    for (const char *pattern = mapping->signature; *pattern; ++*form) {
        matcher m = {graph, mapping, -1};
        if (fits(&m, pattern, operation->inputs) &&
            fits(&m, strchr(pattern, '>') + 1, operation->outputs)) {
            return check_limits(&m, may_omit_any, error);
        }
        pattern += strcspn(pattern, " ");
        pattern += *pattern == ' ';
    }
    return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                     "the number or the types of its %u inputs and %u outputs are not %s's",
                     operation->inputs.count, operation->outputs.count, mapping->name);
}

ulna_status ulna_nnapi_check_operation(const ulna_nnapi_graph *graph,
                                       const ulna_nnapi_operation *operation, ulna_error *error) {
    int form = 0;
    return ulna_nnapi_match(graph, operation, true, &form, error);
}
