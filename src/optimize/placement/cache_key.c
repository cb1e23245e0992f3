// The key of a cache entry: a hash of all that its bytes may depend on.
#include "graph/fields.h"
#include "optimize/placement/cache.h"

static void hash_shape(ulna_hash *hash, const ulna_shape *shape) {
    ulna_hash_integer(hash, (uint64_t)shape->rank);
    ulna_hash_bytes(hash, shape->dims,
                    shape->rank > 0 ? (size_t)shape->rank * sizeof *shape->dims : 0);
}

typedef struct keying {
    ulna_hash hash;
    ulna_key_basis basis;
    ulna_bytes file; // the network's .ulna file
    size_t first;    // tensors are numbered by stamps, so those from this one on have been seen
} keying;

static void hash_tensor(keying *key, const ulna_tensor *tensor) {
    ulna_value *value = ulna_value_of(tensor);
    const bool is_new = value && value->mark < key->first;
    if (is_new) {
        value->mark = ulna_graph_stamp(value->network);
    }
    ulna_hash_integer(&key->hash, value ? value->mark - key->first : 0);
    if (!is_new) {
        return;
    }
    const ulna_quantization *quantization = &tensor->quantization;
    const int32_t facts[] = {tensor->type, tensor->is_constant, quantization->zero_point,
                             quantization->axis, quantization->block_size};
    ulna_hash_bytes(&key->hash, facts, sizeof facts);
    hash_shape(&key->hash, &tensor->shape);
    hash_shape(&key->hash, &tensor->typical_shape);
    ulna_hash_bytes(&key->hash, &quantization->scale, sizeof quantization->scale);
    ulna_hash_bytes(&key->hash, quantization->scales, quantization->count * sizeof(float));
    ulna_hash_bytes(&key->hash, quantization->zero_points,
                    quantization->zero_points ? quantization->count * sizeof(int32_t) : 0);
    const uintptr_t place = (uintptr_t)tensor->data - (uintptr_t)key->file.data;
    if (key->basis == ULNA_BY_PLACE && place < key->file.size) {
        ulna_hash_integer(&key->hash, place);
    } else if (key->basis == ULNA_BY_ADDRESS && ulna_tensor_bytes(tensor) >= ULNA_LARGE_CONSTANT) {
        ulna_hash_integer(&key->hash, (uintptr_t)tensor->data);
    } else {
        ulna_hash_bytes(&key->hash, tensor->data, tensor->data ? ulna_tensor_bytes(tensor) : 0);
    }
}

static void hash_tensors(keying *key, const ulna_tensor *const *tensors, size_t count) {
    ulna_hash_integer(&key->hash, count);
    for (size_t i = 0; i < count; i++) {
        hash_tensor(key, tensors[i]);
    }
}

static void hash_subgraph(keying *key, const ulna_subgraph *subgraph) {
    hash_tensors(key, subgraph->inputs, subgraph->input_count);
    for (size_t i = 0; i < subgraph->layer_count; i++) {
        const ulna_layer *layer = subgraph->layers[i];
        ulna_hash_integer(&key->hash, layer->op);
        ulna_hash_desc(&key->hash, ulna_node_of(layer)->def, layer->desc);
        hash_tensors(key, layer->inputs, layer->input_count);
        hash_tensors(key, layer->outputs, layer->output_count);
        if (layer->body) {
            hash_subgraph(key, layer->body);
        }
    }
    hash_tensors(key, subgraph->outputs, subgraph->output_count);
}

static void hash_option(ulna_hash *hash, const ulna_option *option) {
    if (option->type == ULNA_OPTION_TEXT) {
        ulna_hash_text(hash, option->value.text);
    } else if (option->type == ULNA_OPTION_FLAG) {
        ulna_hash_integer(hash, option->value.flag);
    } else if (option->type != ULNA_OPTION_POINTER) {
        ulna_hash_bytes(hash, &option->value, sizeof option->value.integer);
    }
}

ulna_hash ulna_cache_key(ulna_optimizer *optimizer, const ulna_cache_request *request,
                         ulna_key_basis basis) {
    const ulna_provider *provider = request->provider;
    keying key = {.basis = basis,
                  .file = optimizer->saved.file,
                  .first = ulna_graph_stamp(optimizer->network)};
    ulna_hash_text(&key.hash, ulna_version());
    ulna_hash_integer(&key.hash, request->is_rewrite);
    ulna_hash_text(&key.hash, provider->table->name);
    ulna_hash_text(&key.hash, provider->device.identity);
    for (size_t i = 0; i < provider->table->option_count; i++) {
        if (!provider->table->options[i].ignored_by_cache) {
            hash_option(&key.hash, &provider->values[i]);
        }
    }
    hash_subgraph(&key, request->subgraph);
    return key.hash;
}
