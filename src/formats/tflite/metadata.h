// What a TFLite file says of itself, as metadata entries of text. docs/metadata.md lists the keys.
// LiteRT runs a file whatever is in these parts, so damage to them only ends their reading.
#ifndef ULNA_FORMATS_TFLITE_METADATA_H
#define ULNA_FORMATS_TFLITE_METADATA_H

#include "formats/tflite/reader.h"

// Decodes a TFLITE_METADATA buffer for the root network, whose ports are those of `subgraph`.
void ulna_tflite_read_metadata(ulna_tflite_reader *reader, ulna_bytes buffer, size_t subgraph);

// Keeps each file of the zip archive that may end the model.
void ulna_tflite_read_archive(ulna_tflite_reader *reader);

#endif
