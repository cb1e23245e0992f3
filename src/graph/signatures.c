#include "graph/signatures.h"

#include <string.h>

size_t ulna_find_signature(const ulna_network *first, const char *name) {
    for (size_t i = 0; i < ulna_signature_count(first); i++) {
        if (strcmp(ulna_signature_at(first, i)->name, name) == 0) {
            return i;
        }
    }
    return SIZE_MAX;
}

ulna_network *ulna_next_signature(ulna_network *first, size_t *index) {
    const size_t count = ulna_signature_count(first);
    while (!*index || *index < count) {
        ulna_network *network = *index ? ulna_signature_at(first, *index)->network : first;
        ++*index;
        if (network && ulna_graph_ok(network)) {
            return network;
        }
    }
    return NULL;
}

static ulna_signature *append(ulna_network *first, const char *name) {
    const ulna_signature named = {ulna_graph_text(first, name)};
    ulna_signature *signature = ulna_graph_copy(first, &named, sizeof named);
    return ulna_graph_ok(first) && ulna_graph_append(first, &first->family->signatures, signature)
               ? signature
               : NULL;
}

ulna_signature *ulna_add_signature(ulna_network *first, const char *name) {
    ulna_family *family = first->family;
    ulna_signature *signature = append(first, name);
    if (signature && family->signatures.count == 1) {
        signature->network = first;
    } else if (signature) {
        ulna_network_create_like(family, family->quota, &signature->network, &family->error);
    }
    return ulna_graph_ok(first) ? signature : NULL;
}

void ulna_add_failed_signature(ulna_network *first, const char *name, ulna_status status,
                               const char *reason) {
    ulna_signature *signature = append(first, name);
    if (signature) {
        signature->status = status;
        signature->reason = ulna_graph_text(first, reason);
    }
}

void ulna_settle_signature(ulna_network *first, ulna_signature *signature) {
    ulna_error error;
    signature->status = ulna_network_status(signature->network, &error);
    if (signature->status == ULNA_OK) {
        return;
    }
    ulna_network_free(signature->network);
    signature->network = NULL;
    if (ulna_graph_ok(first)) {
        ulna_quota_forget(first->family->quota);
    }
    signature->reason = ulna_graph_check(first, signature->status == ULNA_OUT_OF_MEMORY
                                                    ? NULL
                                                    : ulna_graph_text(first, error.message));
}
