// Changing one field of a protobuf message, at any depth, and the lengths of all that enclose it.
#ifndef ULNA_TESTS_FUZZ_PROTOBUF_H
#define ULNA_TESTS_FUZZ_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

// Returns the new size, or 0 if it is no message or there is no room.
size_t change_protobuf(uint8_t *data, size_t size, size_t room, uint64_t *seed);

#endif
