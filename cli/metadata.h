// Looks things up in what a model's file says of itself. docs/metadata.md lists the keys.
#ifndef CLI_METADATA_H
#define CLI_METADATA_H

#include <jansson.h>
#include <ulna/model.h>

// It borrows from the model or network that it was made from.
typedef struct metadata {
    const ulna_metadata **entries;
    json_t *positions; // in `entries`, by key; the last of a key counts
    json_t *record;    // texts by key: what Ultralytics appends to a TFLite file, as ONNX has it
} metadata;

metadata metadata_of_model(const ulna_model *model);
metadata metadata_of_network(const ulna_network *network);
void metadata_free(metadata *said);

// What is absent is empty.
ulna_bytes metadata_bytes(const metadata *said, const char *key);
const char *metadata_text(const metadata *said, const char *key);
const char *input_fact(const metadata *said, const ulna_port *port, const char *key);
const char *output_fact(const metadata *said, const ulna_port *port, const char *key);

// An embedded text file, to be freed with free(). NULL if it is absent, damaged or above 4 MiB.
char *metadata_file(const metadata *said, const char *name);

#endif
