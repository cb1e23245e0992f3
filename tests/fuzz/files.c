// The targets for model files, each with changes that leave most of a file readable.
#include "formats/ulna/layout.h"
#include "fuzz/protobuf.h"
#include "fuzz/target.h"
#include "fuzz/values.h"
#include "support/fixture.h"
#include "support/forging.h"

#include <string.h>

static ulna_status read_file(ulna_runtime *runtime, ulna_bytes input, ulna_network **network,
                             ulna_error *error) {
    return ulna_network_read_memory(runtime, input, NULL, network, error);
}

// Overwrites a number in place, so that offsets still hold. Most that matter are small now.
static size_t change_number(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    (void)room;
    if (size < 16 || !random_below(seed, 4)) {
        return LLVMFuzzerMutate(data, size, size) ? size : 0;
    }
    const size_t width = (size_t[]){1, 4, 4, 8}[random_below(seed, 4)];
    const size_t at = random_below(seed, (uint32_t)(size / width)) * width;
    const int64_t integer = odd_integer(seed);
    const float real = odd_float(seed);
    const bool is_real = width == sizeof real && data[at + 3] && data[at + 3] != 255;
    memcpy(data + at, is_real ? (const void *)&real : &integer, width);
    return size;
}

// Sums of packed weights overflow only if many of them are extreme.
static void flood(uint8_t *data, size_t size, uint64_t *seed) {
    const size_t start = random_below(seed, (uint32_t)size);
    const size_t end = start + 1 + random_below(seed, (uint32_t)(size - start));
    const uint8_t byte = (uint8_t[]){0, 0x7F, 0x80, 0xFF}[random_below(seed, 4)];
    for (size_t i = start; i < end; i++) {
        data[i] = byte ? byte : (uint8_t)random_below(seed, 256);
    }
}

// A .ulna file's graph has numbers at any offset, and its header must know the file's size.
static size_t change_part(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    ulna_saved_header header;
    if (size <= sizeof header + 16) {
        return 0;
    }
    memcpy(&header, data, sizeof header);
    header.file_size = size;
    memcpy(data, &header, sizeof header);
    if (header.data_offset < header.table_offset && header.table_offset < size &&
        !random_below(seed, 4)) {
        flood(data + header.data_offset, (size_t)(header.table_offset - header.data_offset), seed);
        return size;
    }
    const bool in_graph = header.graph_size < size - sizeof header && random_below(seed, 2);
    const size_t start = in_graph ? sizeof header + random_below(seed, 8) : 0;
    const size_t end = in_graph ? sizeof header + (size_t)header.graph_size : size;
    return start < end && change_number(data + start, end - start, room, seed) ? size : 0;
}

static size_t change_saved(uint8_t *data, size_t size, size_t room, uint64_t *seed) {
    const size_t changed = change_part(data, size, room, seed);
    forge_checksums(data, changed);
    return changed;
}

const fuzz_target tflite_target = {"tflite", read_file, change_number};
const fuzz_target onnx_target = {"onnx", read_file, change_protobuf};
const fuzz_target armnn_target = {"armnn", read_file, change_number};
const fuzz_target ulna_target = {"ulna", read_file, change_saved, .keeps_options = true};
