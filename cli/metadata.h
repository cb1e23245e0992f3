// Looks things up in what a model's file says of itself. docs/metadata.md lists the keys.
#ifndef CLI_METADATA_H
#define CLI_METADATA_H

#include <jansson.h>
#include <ulna/model.h>

// It borrows from the model or network that it was made from.
typedef struct model_metadata {
    const ulna_metadata **entries;
    json_t *positions; // in `entries`, by key; the last of a key counts
    json_t *record;    // texts by key: what Ultralytics appends to a TFLite file, as ONNX has it
} model_metadata;

model_metadata metadata_of_model(const ulna_model *model);
model_metadata metadata_of_network(const ulna_network *network);
void metadata_free(model_metadata *metadata);

// What is absent is empty.
ulna_bytes metadata_bytes(const model_metadata *metadata, const char *key);
const char *metadata_text(const model_metadata *metadata, const char *key);
const char *input_metadata(const model_metadata *metadata, const ulna_port *port, const char *key);
const char *output_metadata(const model_metadata *metadata, const ulna_port *port, const char *key);

// An embedded text file, to be freed with free(). NULL if it is absent, damaged or above 4 MiB.
char *metadata_file(const model_metadata *metadata, const char *name);

#endif
