// What follows from an operator's field table: checking, copying, hashing and printing descriptors.
#ifndef ULNA_GRAPH_FIELDS_H
#define ULNA_GRAPH_FIELDS_H

#include "base/hash.h"
#include "graph/op.h"

#define ULNA_EACH_FIELD(field, def)                                                                \
    for (const ulna_field *(field) = (def)->fields; (field) && (field)->name; (field)++)

// A field's own bytes, or those that it points to. A body has none.
ulna_bytes ulna_field_content(const ulna_field *field, const void *desc);

// Fills in defaults, checks enums and lists, and copies text and bytes into the arena.
ulna_status ulna_settle_desc(const ulna_op_def *def, void *desc, ulna_arena *arena,
                             ulna_error *error);

// Where the `index`th field of that kind is in a descriptor, or NULL.
void *ulna_desc_field(const ulna_op_def *def, const void *desc, ulna_field_kind kind, size_t index);

// These go by all the fields but bodies.
bool ulna_same_desc(const ulna_op_def *def, const void *a, const void *b);
void ulna_hash_desc(ulna_hash *hash, const ulna_op_def *def, const void *desc);
size_t ulna_describe_desc(const ulna_op_def *def, const void *desc, char *text, size_t size);

#endif
