// Reading model files into networks. A file's format is told by its content, not its name.
// An operator that Ulna lacks becomes a StandIn layer, so reading succeeds and a backend may claim
// it.
#ifndef ULNA_FORMATS_H
#define ULNA_FORMATS_H

#include <ulna/network.h>

ULNA_BEGIN_DECLS

typedef struct ulna_read_options {
    const char *signature;   // reads only this one of the file's signatures; by default all
    const char *data_folder; // of an ONNX model's external data; by default the file's own folder
    const char *origin;      // the file that a model in memory came from, to find external data by
    // ONNX inputs that have an initialiser are constants. Those named here stay inputs, and every
    // run must be given them.
    const char *const *fed_initializers;
    size_t fed_initializer_count;
    // Asked first for each file of external data, by the name that the model gives it; in TFLite,
    // that of an ExternalBufferGroup. Bytes whose `data` is NULL leave an ONNX file to the folder.
    // Others must stay as they are until the network is freed.
    ulna_bytes (*find_external_data)(void *user, const char *location);
    void *user;
} ulna_read_options;

// A pipe is read to its end, into memory that counts towards max_model_bytes.
// The file stays mapped, and must not change, until the network is freed. Optimising or saving
// fails if it has, or if the weights of a .ulna file are damaged.
ULNA_API ulna_status ulna_network_read_file_sized(ulna_runtime *runtime, const char *path,
                                                  const ulna_read_options *options, size_t size,
                                                  ulna_network **network, ulna_error *error);

static inline ulna_status ulna_network_read_file(ulna_runtime *runtime, const char *path,
                                                 const ulna_read_options *options,
                                                 ulna_network **network, ulna_error *error) {
    return ulna_network_read_file_sized(runtime, path, options, sizeof *options, network, error);
}

// Weights are read in place, so the bytes must stay as they are until the network is freed.
ULNA_API ulna_status ulna_network_read_memory_sized(ulna_runtime *runtime, ulna_bytes bytes,
                                                    const ulna_read_options *options, size_t size,
                                                    ulna_network **network, ulna_error *error);

static inline ulna_status ulna_network_read_memory(ulna_runtime *runtime, ulna_bytes bytes,
                                                   const ulna_read_options *options,
                                                   ulna_network **network, ulna_error *error) {
    return ulna_network_read_memory_sized(runtime, bytes, options, sizeof *options, network, error);
}

// Writes the network as a .ulna file, which any later release reads on any machine. Backend options
// are not saved. An earlier file at `path` is replaced at one stroke, or on failure left whole.
// It keeps its mode, a link is followed, and a FIFO or device is refused.
ULNA_API ulna_status ulna_network_save(const ulna_network *network, const char *path,
                                       ulna_error *error);

// "tflite", "onnx", "armnn" or "ulna"; NULL for a network that was built in code.
ULNA_API const char *ulna_network_format(const ulna_network *network);

ULNA_END_DECLS

#endif
