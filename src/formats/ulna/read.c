// Reading a .ulna file, through the builder like any other format.
#include "base/errors.h"
#include "formats/format.h"
#include "formats/ulna/layout.h"
#include "formats/ulna/stream.h"
#include "graph/fields.h"
#include "graph/origins.h"
#include "graph/shapes.h"
#include "graph/signatures.h"
#include "graph/values.h"
#include "ops/ops.h"

#include <string.h>

// One network or body.
typedef struct scope {
    ulna_stream *in;
    ulna_network *network;
    ulna_list tensors;
} scope;

// What the file says of a tensor.
typedef struct record {
    const char *name;
    int32_t notes;
    ulna_tensor_info info;
    ulna_shape declared, hinted;
    const char *dim_names[ULNA_MAX_RANK];
} record;

static record read_record(ulna_stream *in) {
    record read = {ulna_stream_text(in)};
    read.notes = ulna_stream_int32(in);
    ulna_stream_need(in, !(read.notes & ~ULNA_SAVED_ALL_NOTES), "a tensor has an unknown part");
    if (read.notes & ULNA_SAVED_INFO) {
        read.info = ulna_stream_info(in);
    }
    if (read.notes & ULNA_SAVED_DECLARED) {
        read.declared = ulna_stream_shape(in);
    }
    if (read.notes & ULNA_SAVED_HINTED) {
        read.hinted = ulna_stream_shape(in);
    }
    for (size_t axis = 0; (read.notes & ULNA_SAVED_DIM_NAMES) && axis < ULNA_MAX_RANK; axis++) {
        const char *name = ulna_stream_text(in);
        read.dim_names[axis] = *name ? name : NULL;
    }
    return read;
}

static const ulna_tensor *enter(scope *here, const ulna_tensor *tensor, const record *read) {
    ulna_network *network = here->network;
    ulna_name_tensor(network, tensor, read->name);
    if (read->notes & ULNA_SAVED_DECLARED) {
        ulna_declare_shape(network, tensor, &read->declared);
    }
    if (read->notes & ULNA_SAVED_HINTED) {
        ulna_hint_shape(network, tensor, &read->hinted);
    }
    ulna_node *cast = ulna_producer_if(tensor, ULNA_OP_CAST);
    if (cast) {
        cast->is_incidental = read->notes & ULNA_SAVED_INCIDENTAL;
    }
    ulna_name_dims(network, tensor, read->notes & ULNA_SAVED_DIM_NAMES ? read->dim_names : NULL);
    ulna_graph_append_in(network, &here->in->arena, &here->tensors, tensor);
    return tensor;
}

static const ulna_tensor *read_constant(scope *here) {
    ulna_stream *in = here->in;
    const record read = read_record(in);
    const uint64_t offset = (uint64_t)ulna_stream_integer(in);
    const ulna_tensor sized = {.type = read.info.type, .shape = read.info.shape};
    const bool is_within = ulna_check_shape(&sized.shape, NULL) == ULNA_OK &&
                           offset <= in->data.size &&
                           ulna_tensor_bytes(&sized) <= in->data.size - offset;
    if (!ulna_stream_need(in, is_within, "a constant lies past its end")) {
        return NULL;
    }
    const char *data = (const char *)in->data.data + offset;
    return enter(
        here,
        ulna_borrow_constant(here->network, read.name, &read.info, data, ulna_tensor_bytes(&sized)),
        &read);
}

static const ulna_tensor *read_operand(scope *here) {
    const uint64_t number = (uint64_t)ulna_stream_integer(here->in);
    if (number < ULNA_SAVED_FIRST_TENSOR) {
        return number == ULNA_SAVED_NEW_CONSTANT ? read_constant(here) : NULL;
    }
    const bool exists = number - ULNA_SAVED_FIRST_TENSOR < here->tensors.count;
    return ulna_stream_need(here->in, exists, "a tensor is read before it is made")
               ? ulna_list_at(&here->tensors, (size_t)number - ULNA_SAVED_FIRST_TENSOR)
               : NULL;
}

static void read_network(ulna_stream *in, ulna_network *network);

static void read_field(scope *here, const ulna_field *field, void *value) {
    if (field->kind == ULNA_FIELD_BODY) {
        ulna_network **body = value;
        *body = ulna_network_create_body(here->network);
        if (*body) {
            read_network(here->in, *body);
        }
        return;
    }
    const ulna_bytes content = ulna_stream_bytes(here->in);
    if (field->kind == ULNA_FIELD_TEXT) {
        *(const char **)value = content.data;
    } else if (field->kind == ULNA_FIELD_BYTES) {
        *(ulna_bytes *)value = content;
    } else if (ulna_stream_need(here->in, content.size == field->size,
                                "an attribute has the wrong size")) {
        memcpy(value, content.data, content.size);
        for (size_t i = 0; field->kind == ULNA_FIELD_BOOL && i < content.size; i++) {
            ((unsigned char *)value)[i] = ((const unsigned char *)content.data)[i] != 0;
        }
    }
}

// Attributes that the file lacks are zero, as in a descriptor from an older program.
static const void *read_desc(scope *here, ulna_op op) {
    const ulna_op_def *def = ulna_op_lookup(op);
    char *desc = ULNA_STREAM_NEW(here->in, char, def->desc_size);
    for (const char *name = ulna_stream_text(here->in); desc && *name;
         name = ulna_stream_text(here->in)) {
        const ulna_field *found = NULL;
        ULNA_EACH_FIELD(field, def) {
            found = strcmp(field->name, name) == 0 ? field : found;
        }
        if (found) {
            read_field(here, found, desc + found->offset);
        } else {
            ulna_graph_fail(here->network, ULNA_UNSUPPORTED,
                            "Ulna %s does not know attribute '%s' of %s; use a newer library",
                            ulna_version(), name, ulna_op_name(op));
        }
    }
    return desc;
}

static void read_origins(scope *here) {
    const size_t count = ulna_stream_count(here->in);
    ulna_origin *origins = ULNA_STREAM_NEW(here->in, ulna_origin, count);
    for (size_t i = 0; origins && i < count; i++) {
        origins[i].op = ulna_stream_text(here->in);
        origins[i].name = ulna_stream_text(here->in);
        origins[i].index = (size_t)ulna_stream_integer(here->in);
    }
    here->network->origins =
        origins && count ? ulna_origins_create(here->network, origins, count) : NULL;
}

static void add_layer(scope *here, ulna_layer_spec *spec, const char *hint) {
    ulna_stream *in = here->in;
    ulna_network *network = here->network;
    ulna_list records = {0};
    for (size_t i = 0; i < spec->output_count && ulna_graph_ok(network); i++) {
        const record read = read_record(in);
        ulna_graph_append_in(network, &in->arena, &records,
                             ulna_arena_copy(&in->arena, &read, sizeof read));
    }
    ulna_tensor_info *infos = ULNA_STREAM_NEW(in, ulna_tensor_info, records.count);
    const ulna_tensor **outputs = ULNA_STREAM_NEW(in, const ulna_tensor *, records.count);
    if (!ulna_graph_ok(network)) {
        return;
    }
    for (size_t i = 0; i < records.count; i++) {
        infos[i] = ((const record *)records.items[i])->info;
    }
    spec->output_infos = infos;
    ulna_add_layer(network, spec, outputs);
    if (*hint && ulna_graph_ok(network) && network->last) {
        ulna_hint_backend(network, &network->last->layer, hint);
    }
    for (size_t i = 0; i < records.count; i++) {
        const record *read = records.items[i];
        const bool is_encoded = read->notes & ULNA_SAVED_INFO;
        enter(here,
              is_encoded
                  ? ulna_encode_as(network, outputs[i], infos[i].type, &infos[i].quantization)
                  : outputs[i],
              read);
    }
}

static void read_layer(scope *here) {
    ulna_stream *in = here->in;
    ulna_layer_spec spec = {(ulna_op)ulna_stream_int32(in)};
    const ulna_op_def *def = ulna_op_lookup(spec.op);
    if (!def || spec.op == ULNA_OP_PRECOMPILED) {
        ulna_graph_fail(here->network, ULNA_UNSUPPORTED,
                        "Ulna %s cannot read operator %d; use a newer library", ulna_version(),
                        (int)spec.op);
        return;
    }
    spec.name = ulna_stream_text(in);
    const char *hint = ulna_stream_text(in);
    read_origins(here);
    spec.desc = read_desc(here, spec.op);
    spec.desc_size = def->desc_size;
    spec.input_count = ulna_stream_count(in);
    const ulna_tensor **inputs = ULNA_STREAM_NEW(in, const ulna_tensor *, spec.input_count);
    for (size_t i = 0; inputs && i < spec.input_count; i++) {
        inputs[i] = read_operand(here);
    }
    spec.inputs = inputs;
    spec.output_count = ulna_stream_count(in);
    add_layer(here, &spec, hint);
}

static void read_sources(scope *here, bool are_states) {
    ulna_network *network = here->network;
    for (size_t left = ulna_stream_count(here->in); left && ulna_graph_ok(network); left--) {
        const int32_t id = ulna_stream_int32(here->in);
        const char *name = ulna_stream_text(here->in);
        const record read = read_record(here->in);
        enter(here,
              are_states ? ulna_add_state(network, name, &read.info, NULL)
                         : ulna_add_input(network, id, name, &read.info),
              &read);
    }
}

static void read_network(ulna_stream *in, ulna_network *network) {
    scope here = {in, network};
    read_sources(&here, false);
    read_sources(&here, true);
    for (size_t left = ulna_stream_count(in); left && ulna_graph_ok(network); left--) {
        read_layer(&here);
    }
    ulna_set_origin(network, NULL);
    for (size_t left = ulna_stream_count(in); left && ulna_graph_ok(network); left--) {
        const int32_t id = ulna_stream_int32(in);
        const char *name = ulna_stream_text(in);
        ulna_add_output(network, id, name, read_operand(&here));
    }
    for (size_t i = 0; i < network->states.count && ulna_graph_ok(network); i++) {
        ulna_boundary *state = network->states.items[i];
        const ulna_tensor *initial = read_operand(&here);
        const ulna_tensor *next = read_operand(&here);
        if (initial) {
            ulna_graph_init_state(network, state, initial);
        }
        if (next) {
            ulna_update_state(network, state->port.tensor, next);
        }
    }
}

// ---- Signatures

typedef struct saved_signature {
    const char *name;
    ulna_status status;
    const char *reason; // of one that had failed, or else
    ulna_bytes graph;
} saved_signature;

static saved_signature next_signature(ulna_stream *in) {
    saved_signature saved = {ulna_stream_text(in)};
    saved.status = (ulna_status)ulna_stream_int32(in);
    if (saved.status == ULNA_OK) {
        saved.graph = ulna_stream_part(in);
    } else {
        saved.status = saved.status == ULNA_INVALID_MODEL ? saved.status : ULNA_UNSUPPORTED;
        saved.reason = ulna_stream_text(in);
    }
    return saved;
}

static void read_signature(const ulna_stream *outer, const saved_signature *saved) {
    ulna_network *first = outer->root;
    if (saved->reason && ulna_signature_count(first)) {
        ulna_add_failed_signature(first, saved->name, saved->status, saved->reason);
        return;
    }
    if (saved->reason) {
        ulna_graph_fail(first, saved->status, "signature '%s': %s", saved->name, saved->reason);
    }
    ulna_signature *signature = ulna_add_signature(first, saved->name);
    if (!signature) {
        return;
    }
    const unsigned char *graph = saved->graph.data;
    ulna_stream in = {signature->network,
                      graph,
                      graph + saved->graph.size,
                      outer->data,
                      {.allocator = outer->arena.allocator}};
    read_network(&in, signature->network);
    ulna_arena_free(&in.arena);
    if (signature->network != first) {
        ulna_settle_signature(first, signature);
    }
}

// All of them, or the one that is `wanted`.
static void read_signatures(ulna_stream *in, const char *wanted) {
    const size_t count = ulna_stream_count(in);
    ulna_stream_need(in, count >= 1 && count <= ULNA_MAX_SIGNATURES,
                     "it has no signatures, or too many");
    ulna_error names = {0};
    for (size_t i = 0; i < count && ulna_graph_ok(in->root); i++) {
        const saved_signature saved = next_signature(in);
        ulna_stream_need(in, ulna_find_signature(in->root, saved.name) == SIZE_MAX,
                         "two signatures have one name");
        ulna_error_append(&names, "%s '%s'", i ? "," : "", saved.name);
        if (!wanted || strcmp(wanted, saved.name) == 0) {
            read_signature(in, &saved);
        }
    }
    if (wanted && !ulna_signature_count(in->root)) {
        ulna_graph_fail(in->root, ULNA_INVALID_ARGUMENT,
                        "there is no signature '%s'; the file has%s", wanted, names.message);
    }
}

static ulna_status read_saved(ulna_network *network, ulna_bytes file,
                              const ulna_read_options *options, ulna_error *error) {
    network->family->may_lack_outputs = true; // like the file that it was made from
    ulna_sections sections;
    ULNA_TRY(ulna_find_sections(file, &sections, error));
    const bool has_signatures = sections.flags & ULNA_SAVED_SIGNATURES;
    if (options->signature && !has_signatures) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "this .ulna file has no signatures");
    }
    const unsigned char *graph = sections.graph.data;
    ulna_family *family = network->family;
    ulna_stream in = {network,
                      graph,
                      graph + sections.graph.size,
                      sections.data,
                      {.allocator = family->arena.allocator}};
    const ulna_saved *saved = &sections.saved;
    family->annotation =
        (ulna_bytes){ulna_graph_copy(network, saved, sizeof *saved), sizeof *saved};
    family->options.allow_expanded_dims |= (sections.flags & ULNA_SAVED_EXPANDED_DIMS) != 0;
    for (size_t left = ulna_stream_count(&in); left && ulna_graph_ok(network); left--) {
        const char *key = ulna_stream_text(&in);
        const ulna_bytes value = ulna_stream_bytes(&in);
        ulna_add_metadata(network, key, value.data, value.size);
    }
    if (has_signatures) {
        read_signatures(&in, options->signature);
    } else {
        read_network(&in, network);
    }
    ulna_arena_free(&in.arena);
    // A damaged constant, such as a shape, would otherwise be blamed on the layer that reads it.
    return ulna_graph_ok(network) ? ULNA_OK : ulna_check_saved_constants(network, saved, error);
}

static bool recognize(ulna_bytes file) {
    return file.size >= 8 && memcmp(file.data, ULNA_SAVED_MAGIC, 8) == 0;
}

const ulna_format ulna_saved_format = {"ulna", recognize, read_saved};
