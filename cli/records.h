// The JSON records that several commands' results share.
#ifndef CLI_RECORDS_H
#define CLI_RECORDS_H

#include <jansson.h>
#include <ulna/report.h>

// Any bytes as a string; NULL gives null.
json_t *text_record(const char *text);

// JSON has no numbers that are not finite, so those become "NaN", "Infinity" and "-Infinity".
json_t *number_record(double number);

// {name, type, shape}, and the scale and zero point where there is one of each.
json_t *tensor_record(const char *name, const ulna_tensor *tensor);

// {name, op, origins}: the origins are the file's own operators, as {name, op, index}.
json_t *layer_record(const ulna_layer *layer);

// A layer's record with its backend, kernel and first output's shape.
json_t *placement_record(const ulna_placement *placement, const char *kernel);

// These take over `value`.
void put(json_t *object, const char *key, json_t *value);
void append(json_t *list, json_t *value);

void put_text(json_t *object, const char *key, const char *text);
void put_number(json_t *object, const char *key, double number);
void put_count(json_t *object, const char *key, uint64_t count);

// "" and 0 for a key that is absent.
const char *get_text(const json_t *object, const char *key);
double get_number(const json_t *object, const char *key);

// Sorts objects by the number under `key`, largest first, keeping the order of equals.
void sort_records(json_t *list, const char *key);

// For a table: a copy of layer records, each with its origins in a few words under "from".
json_t *with_origin_summaries(const json_t *layers);

#endif
