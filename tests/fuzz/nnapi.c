// The target for NNAPI models. Its operations mostly fit their signatures, so that they get past
// the first check, and their shapes, values and sources are anything.
#include "base/memory.h"
#include "formats/nnapi/table.h"
#include "fuzz/choices.h"
#include "fuzz/target.h"
#include "ops/elements.h"

#include <stdlib.h>
#include <string.h>

enum { GRAPHS = 3, MOST_OPERATIONS = 4, LONGEST_LIST = 72, LAST_CODE = 106, LARGEST_VALUE = 256 };
enum { MOST_OPERANDS = MOST_OPERATIONS * 2 * LONGEST_LIST };

typedef struct list {
    uint32_t count, indices[MOST_OPERANDS];
} list;

typedef struct storage {
    uint32_t dims[5];
    int64_t value[LARGEST_VALUE / sizeof(int64_t)];
} storage;

typedef struct draft {
    ulna_nnapi_graph graph;
    ulna_nnapi_operand operands[MOST_OPERANDS];
    storage stored[MOST_OPERANDS];
    ulna_nnapi_operation operations[MOST_OPERATIONS];
    list inputs, outputs, listed;
} draft;

// Static, since the network reads its constants in place. A graph's bodies are the ones before it.
static draft drafts[GRAPHS];

typedef struct writer {
    choices c;
    draft *draft;
    int32_t type; // that T stands for
    uint32_t size, rank;
} writer;

static int32_t choose_type(choices *c, uint32_t allowed) {
    uint32_t type = choose(c, NN_MODEL);
    while (allowed && !(allowed >> type & 1)) {
        type = (type + 1) % NN_MODEL;
    }
    return (int32_t)type;
}

static int32_t type_for(writer *w, char letter) {
    const bool is_float = FLOATS >> w->type & 1;
    const int32_t scalar = w->type == NN_FLOAT16 ? NN_SCALAR_FLOAT16 : NN_SCALAR_FLOAT32;
    const int32_t types[] = {w->type,
                             !is_float && one_in(&w->c, 2) ? NN_QUANT8_PER_CHANNEL : w->type,
                             is_float ? w->type : NN_INT32,
                             is_float ? w->type : NN_QUANT16_ASYMM,
                             NN_INT32,
                             NN_BOOL8,
                             NN_QUANT8_SYMM,
                             NN_QUANT16_SYMM,
                             scalar,
                             is_float ? scalar : NN_SCALAR_INT32,
                             NN_SCALAR_INT32,
                             NN_SCALAR_FLOAT32,
                             NN_SCALAR_BOOL,
                             NN_MODEL,
                             NN_FLOAT32};
    static const char letters[] = "TWCRIBSHFNifbmD";
    const char *found = strchr(letters, letter);
    return found ? types[found - letters] : choose_type(&w->c, 0);
}

static void give_shape(writer *w, char letter, ulna_nnapi_operand *operand, uint32_t *dims) {
    static const uint32_t odd_sizes[] = {0, 1, 1, 2, 3, 4, 8, 1 << 16, INT32_MAX, UINT32_MAX};
    const uint32_t choice = choose(&w->c, 16);
    operand->rank = strchr("CI", letter) || choice >= 12 ? 1 : w->rank;
    operand->rank = choice == 10 || choice == 11 ? choose(&w->c, 6) : operand->rank;
    operand->dims = dims;
    for (uint32_t axis = 0; axis < operand->rank; axis++) {
        dims[axis] =
            choice == 9 || choice == 11 || choice == 15 ? CHOOSE(&w->c, odd_sizes) : w->size;
    }
}

static void give_value(writer *w, ulna_nnapi_operand *operand, storage *stored) {
    ulna_tensor_info info;
    if (ulna_nnapi_operand_info(operand, &info, NULL) != ULNA_OK) {
        return;
    }
    const ulna_tensor value = {"", info.type, info.shape, info.quantization, stored->value};
    if (!ulna_shape_is_known(&info.shape) || ulna_tensor_bytes(&value) > LARGEST_VALUE) {
        return;
    }
    const uint32_t choice = choose(&w->c, 256);
    fill_values(&value, choice >= 224 ? WILD_VALUES : TAME_VALUES, &(uint64_t){choice});
    if (operand->type == NN_SCALAR_INT32 && choice < 224) {
        ulna_store_integer(&value, 0, choice < 160 ? 1 : (int32_t)(choice % 6) - 1);
    }
    operand->source = choice % 16 == 15 ? ULNA_NNAPI_POOL : ULNA_NNAPI_INLINE;
    operand->data = stored->value;
    operand->offset =
        (size_t)((char *)stored->value - (char *)drafts) + (choice == 255 ? SIZE_MAX / 2 : 0);
    operand->size = ulna_tensor_bytes(&value);
}

// An output's shape is mostly left for the converter to work out.
static uint32_t add_operand(writer *w, char letter, bool is_output) {
    static const float scales[] = {0.5F, 0.25F, 1, 2, 1e-9F, 1e9F, 0.5F, 0.25F};
    const uint32_t index = (uint32_t)w->draft->graph.operand_count++;
    ulna_nnapi_operand *operand = &w->draft->operands[index];
    *operand = (ulna_nnapi_operand){type_for(w, letter), .channel_scales = scales};
    if (ulna_nnapi_is_tensor(operand->type) && (!is_output || one_in(&w->c, 16))) {
        give_shape(w, letter, operand, w->draft->stored[index].dims);
    }
    if (operand->rank && operand->dims[0] > ULNA_COUNT_OF(scales)) {
        operand->channel_scales = NULL;
    }
    const uint32_t scaled =
        QUANTS | 1 << NN_QUANT16_SYMM | 1 << NN_QUANT16_ASYMM | 1 << NN_QUANT8_SYMM;
    if (scaled >> operand->type & 1) {
        operand->scale = letter == 'H' ? 0x1p-11F : CHOOSE(&w->c, scales);
        operand->zero_point = QUANTS >> operand->type & 1 ? (int32_t)choose(&w->c, 128) : 0;
    }
    return index;
}

static void append(list *to, uint32_t index) {
    to->indices[to->count++] = index;
}

static uint32_t add_input(writer *w, char letter, bool is_optional) {
    draft *d = w->draft;
    const uint32_t choice = choose(&w->c, 16);
    if (letter == 'T' && choice >= 12 && d->outputs.count) {
        return d->outputs.indices[choose(&w->c, ulna_min_size(d->outputs.count, 256))];
    }
    const uint32_t index = add_operand(w, letter, false);
    ulna_nnapi_operand *operand = &d->operands[index];
    if (letter == 'm') {
        operand->source = ULNA_NNAPI_GRAPH;
        operand->graph = &drafts[choice % (d - drafts + 1)].graph; // which may be this very one
    } else if (is_optional && choice % 4 == 3) {
        operand->source = ULNA_NNAPI_OMITTED;
    } else if (strchr("TAX", letter) ? choice % 2 : choice != 15) {
        give_value(w, operand, &d->stored[index]);
    }
    if (operand->source == ULNA_NNAPI_COMPUTED) {
        append(&d->inputs, index);
    }
    return index;
}

// Follows one side of a signature, and leaves `pattern` after it.
static ulna_nnapi_list add_operands(writer *w, const char **pattern, bool are_outputs) {
    draft *d = w->draft;
    ulna_nnapi_list made = {0, d->listed.indices + d->listed.count};
    const char *at = *pattern;
    *pattern += strcspn(at, "> ");
    while (at < *pattern && (*at != '|' || !one_in(&w->c, 3))) {
        at += *at == '|';
        const char letter = *at++;
        const bool is_optional = *at == '?';
        at += is_optional;
        long count =
            *at == '*' ? choose(&w->c, 3) : (*at >= '0' && *at <= '9' ? strtol(at, NULL, 10) : 1);
        for (at += strspn(at, "*0123456789"); count && made.count < LONGEST_LIST; count--) {
            append(&d->listed,
                   are_outputs ? add_operand(w, letter, true) : add_input(w, letter, is_optional));
            made.count++;
        }
    }
    *pattern += **pattern == '>';
    return made;
}

static void add_operation(writer *w) {
    draft *d = w->draft;
    ulna_nnapi_operation *operation = &d->operations[d->graph.operation_count++];
    operation->code = (int32_t)choose(&w->c, LAST_CODE + 1);
    const ulna_nnapi_mapping *mapping = ulna_nnapi_find_mapping(operation->code);
    const char *pattern = mapping && mapping->map ? mapping->signature : "T>T";
    pattern = strchr(pattern, ' ') && one_in(&w->c, 2) ? strchr(pattern, ' ') + 1 : pattern;
    w->type = choose_type(&w->c, mapping ? mapping->types : 0);
    w->size = (uint32_t[]){2, 1, 3, 4}[choose(&w->c, 4)];
    w->rank = (uint32_t[]){4, 2, 4, 3, 1, 2}[choose(&w->c, 6)];
    operation->inputs = add_operands(w, &pattern, false);
    operation->outputs = add_operands(w, &pattern, true);
    for (uint32_t i = 0; i < operation->outputs.count; i++) {
        append(&d->outputs, operation->outputs.indices[i]);
    }
    if (one_in(&w->c, 64)) {
        d->listed.indices[choose(&w->c, d->listed.count)] = choose(&w->c, 256);
    }
}

static void write_graph(writer *w, draft *d, size_t operations) {
    w->draft = d;
    d->graph = (ulna_nnapi_graph){0, d->operands, 0, d->operations};
    d->inputs.count = d->outputs.count = d->listed.count = 0;
    while (d->graph.operation_count < operations && next_record(&w->c)) {
        add_operation(w);
    }
    d->graph.inputs = (ulna_nnapi_list){d->inputs.count, d->inputs.indices};
    d->graph.outputs = (ulna_nnapi_list){d->outputs.count, d->outputs.indices};
}

static ulna_status convert(ulna_runtime *runtime, ulna_bytes input, ulna_network **network,
                           ulna_error *error) {
    const uint8_t first = input.size ? *(const uint8_t *)input.data : 0;
    writer w = {{{(const uint8_t *)input.data + !!input.size, input.size - !!input.size}}};
    write_graph(&w, &drafts[GRAPHS - 1], first % 8 < 5 ? 1 : (first % 8) - 3);
    for (size_t i = 0; i < GRAPHS - 1; i++) {
        write_graph(&w, &drafts[i], 1);
    }
    const ulna_nnapi_pool pool = {drafts, .size = sizeof drafts};
    const ulna_nnapi_model model = {&drafts[GRAPHS - 1].graph, 1, &pool};
    ulna_nnapi_verdict verdicts[MOST_OPERATIONS];
    return ulna_nnapi_convert(runtime, &model, NULL, first >= 224 ? verdicts : NULL, network,
                              error);
}

const fuzz_target nnapi_target = {"nnapi", convert};
