#include "model/saved.h"

#include "base/checksum.h"
#include "graph/values.h"

#include <string.h>

ulna_saved_entry ulna_saved_entry_of(ulna_hash key, const ulna_prepared *prepared,
                                     uint64_t offset) {
    ulna_saved_entry entry = {key, offset, prepared->bytes.size, prepared->packed_inputs,
                              .checksum = ulna_checksum(prepared->bytes)};
    memcpy(entry.kernel, prepared->kernel, sizeof entry.kernel);
    return entry;
}

ulna_saved ulna_saved_of(const ulna_network *network) {
    const ulna_bytes annotation = network->family->annotation;
    return annotation.size ? *(const ulna_saved *)annotation.data : (ulna_saved){0};
}

ulna_status ulna_check_saved_constants(const ulna_network *network, const ulna_saved *saved,
                                       ulna_error *error) {
    const ulna_bytes data = saved->unchecked;
    if (data.size && ulna_checksum(data) != saved->expected_checksum) {
        return ULNA_FAIL(error, ULNA_INVALID_MODEL,
                         "the .ulna file is damaged: its constants do not match their checksum");
    }
    ulna_blob_evict(ulna_graph_file_holding(network, data.data), data.data, data.size);
    return ULNA_OK;
}
