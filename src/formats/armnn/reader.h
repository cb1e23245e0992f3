// What the parts of the Arm NN reader share: the file's layers, and how one is read.
#ifndef ULNA_FORMATS_ARMNN_READER_H
#define ULNA_FORMATS_ARMNN_READER_H

#include "formats/armnn/mapping.h"

// The members of the schema's union Layer that the reader knows by themselves.
enum { INPUT_LAYER = 9, OUTPUT_LAYER = 11 };

// BASE_TYPE repeats what the union says, and Arm NN does not read it either.
enum { BASE_INDEX, BASE_NAME, BASE_TYPE, BASE_INPUTS, BASE_OUTPUTS, BASE_FIELDS };
enum { SLOT_INDEX, SLOT_CONNECTION, SLOT_IS_OVERRIDDEN, SLOT_OVERRIDE, SLOT_FIELDS };

typedef struct ulna_armnn_layer {
    int code;              // in the union
    ulna_flat_table table; // the union's member
    ulna_flat_table base;  // its LayerBase
    ulna_flat_vector input_slots;
    const char *name;
    size_t position;    // in the file
    uint32_t index;     // by which connections name it
    int32_t binding_id; // of an input or output
    // While it waits for the layers that it reads: the next of those, and who waits for it.
    size_t next_slot;
    struct ulna_armnn_layer *waiter;
    bool is_begun;
    const ulna_tensor **outputs; // NULL until it has been read
    size_t output_count;
} ulna_armnn_layer;

static inline bool ulna_armnn_is_port(const ulna_armnn_layer *layer) {
    return layer->code == INPUT_LAYER || layer->code == OUTPUT_LAYER;
}

typedef struct ulna_armnn_reader {
    ulna_network *network;
    ulna_flat_file file;
    ulna_arena arena;
    ulna_map by_index; // of ulna_armnn_layer
    bool has_old_depthwise;
} ulna_armnn_reader;

static inline bool ulna_armnn_ok(const ulna_armnn_reader *reader) {
    return ulna_graph_ok(reader->network) && !reader->file.is_damaged;
}

#define ULNA_ARMNN_NEW(reader, type, count)                                                        \
    ((type *)ulna_graph_check((reader)->network, ULNA_NEW(&(reader)->arena, type, (count))))

// Adds a layer to the network, after all that it reads and that is not there yet.
void ulna_armnn_read_layer(ulna_armnn_reader *reader, ulna_armnn_layer *layer);

#endif
