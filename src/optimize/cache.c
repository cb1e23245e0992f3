#include "optimize/cache.h"

#include "base/file.h"
#include "graph/fields.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

// In the machine's own byte order, and a multiple of the alignment that prepared bytes have.
typedef struct header {
    char magic[8];
    uint64_t size, packed_inputs;
    char kernel[64];
    uint64_t unused[3];
    ulna_hash checksum; // of the key, the fields above and the bytes
} header;

_Static_assert(sizeof(header) % ULNA_CACHE_LINE == 0, "the bytes after it must stay aligned");

static const char magic[8] = "ULNACCH1";

static void hash_shape(ulna_hash *hash, const ulna_shape *shape) {
    ulna_hash_integer(hash, (uint64_t)shape->rank);
    ulna_hash_bytes(hash, shape->dims,
                    shape->rank > 0 ? (size_t)shape->rank * sizeof *shape->dims : 0);
}

typedef struct keying {
    ulna_hash hash;
    size_t first; // tensors are numbered by stamps, so those from this one on have been seen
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
    ulna_hash_bytes(&key->hash, tensor->data, tensor->data ? ulna_tensor_bytes(tensor) : 0);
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

ulna_hash ulna_cache_key(ulna_optimizer *optimizer, const ulna_provider *provider,
                         const char *stage, const ulna_subgraph *subgraph) {
    keying key = {.first = ulna_graph_stamp(optimizer->network)};
    ulna_hash_text(&key.hash, ulna_version());
    ulna_hash_text(&key.hash, stage);
    ulna_hash_text(&key.hash, provider->table->name);
    ulna_hash_text(&key.hash, provider->device.identity);
    for (size_t i = 0; i < provider->table->option_count; i++) {
        hash_option(&key.hash, &provider->values[i]);
    }
    hash_subgraph(&key, subgraph);
    return key.hash;
}

static void entry_path(const ulna_optimizer *optimizer, ulna_hash key, char path[PATH_MAX]) {
    (void)snprintf(path, PATH_MAX, "%s/%016" PRIx64 "%016" PRIx64 ".prepared",
                   optimizer->options.cache_folder, key.high, key.low);
}

static ulna_hash checksum(ulna_hash key, const header *head, const void *bytes) {
    ulna_hash_bytes(&key, head, offsetof(header, checksum));
    ulna_hash_bytes(&key, bytes, (size_t)head->size);
    return key;
}

static bool is_whole(const ulna_blob *file, ulna_hash key) {
    const header *head = file->data;
    if (file->size < sizeof *head || memcmp(head->magic, magic, sizeof magic) != 0 ||
        head->size != file->size - sizeof *head) {
        return false;
    }
    const ulna_hash sum = checksum(key, head, head + 1);
    return sum.low == head->checksum.low && sum.high == head->checksum.high;
}

ulna_blob *ulna_cache_load(ulna_optimizer *optimizer, ulna_hash key, ulna_prepared *prepared) {
    char path[PATH_MAX];
    entry_path(optimizer, key, path);
    ulna_blob *file = NULL;
    if (ulna_blob_map_file(optimizer->scratch.allocator, path, &file, NULL) ||
        !is_whole(file, key)) {
        ulna_blob_release(file);
        return NULL;
    }
    const header *head = file->data;
    *prepared = (ulna_prepared){{head + 1, (size_t)head->size}, head->packed_inputs};
    memcpy(prepared->kernel, head->kernel, sizeof head->kernel);
    return file;
}

void ulna_cache_store(ulna_optimizer *optimizer, ulna_hash key, const ulna_prepared *prepared) {
    optimizer->model->report.cache_misses++;
    if (optimizer->cache_is_readonly) {
        return;
    }
    header head = {.size = prepared->bytes.size, .packed_inputs = prepared->packed_inputs};
    memcpy(head.magic, magic, sizeof magic);
    memcpy(head.kernel, prepared->kernel, sizeof head.kernel);
    head.checksum = checksum(key, &head, prepared->bytes.data);
    char path[PATH_MAX];
    entry_path(optimizer, key, path);
    const ulna_bytes parts[] = {{&head, sizeof head}, prepared->bytes};
    ulna_error error;
    if (ulna_make_folder(optimizer->options.cache_folder, &error) ||
        ulna_write_file(path, parts, 2, false, &error)) {
        optimizer->cache_is_readonly = true;
        ulna_warn(optimizer, "the cache is not being updated: %s", error.message);
    }
}
