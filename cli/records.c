// Library records as JSON.
#include "records.h"

#include "escape.h"
#include "memory.h"

#include <math.h>
#include <stdlib.h>

json_t *text_record(const char *text) {
    if (!text) {
        return json_null();
    }
    char *valid = escape_invalid(text);
    json_t *record = json_string(valid);
    free(valid);
    return record;
}

json_t *number_record(double number) {
    if (isinf(number)) {
        return json_string(number > 0 ? "Infinity" : "-Infinity");
    }
    return isnan(number) ? json_string("NaN") : json_real(number);
}

// A list of sizes, with null for one that is unknown; null if the rank is.
static json_t *shape_record(const ulna_shape *shape) {
    json_t *sizes = shape->rank < 0 ? json_null() : json_array();
    for (int32_t axis = 0; axis < shape->rank; axis++) {
        append(sizes, shape->dims[axis] < 0 ? json_null() : json_integer(shape->dims[axis]));
    }
    return sizes;
}

json_t *tensor_record(const char *name, const ulna_tensor *tensor) {
    json_t *record = json_object();
    put_text(record, "name", name);
    put_text(record, "type", ulna_type_name(tensor->type));
    put(record, "shape", shape_record(&tensor->shape));
    if (ulna_is_quantized(tensor) && tensor->quantization.count <= 1) {
        put_number(record, "scale", ulna_scale_at(&tensor->quantization, 0));
        put(record, "zero_point", json_integer(ulna_zero_point_at(&tensor->quantization, 0)));
    }
    return record;
}

json_t *layer_record(const ulna_layer *layer) {
    json_t *origins = json_array();
    for (size_t i = 0; i < layer->origin_count; i++) {
        json_t *origin = json_object();
        put_text(origin, "name", layer->origins[i].name);
        put_text(origin, "op", layer->origins[i].op);
        put_count(origin, "index", layer->origins[i].index);
        append(origins, origin);
    }
    json_t *record = json_object();
    put_text(record, "name", layer->name);
    put_text(record, "op", ulna_layer_kind(layer));
    put(record, "origins", origins);
    return record;
}

json_t *placement_record(const ulna_placement *placement, const char *kernel) {
    const ulna_layer *layer = placement->layer;
    json_t *record = layer_record(layer);
    put_text(record, "op", placement->kind);
    put_text(record, "backend", placement->backend);
    put_text(record, "kernel", kernel ? kernel : placement->kernel);
    put(record, "shape",
        layer->output_count ? shape_record(&layer->outputs[0]->shape) : json_null());
    return record;
}

void put(json_t *object, const char *key, json_t *value) {
    (void)json_object_set_new(object, key, value);
}

void append(json_t *list, json_t *value) {
    (void)json_array_append_new(list, value);
}

void put_text(json_t *object, const char *key, const char *text) {
    put(object, key, text_record(text));
}

void put_number(json_t *object, const char *key, double number) {
    put(object, key, number_record(number));
}

void put_count(json_t *object, const char *key, uint64_t count) {
    put(object, key, json_integer(count > INT64_MAX ? INT64_MAX : (json_int_t)count));
}

const char *get_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

double get_number(const json_t *object, const char *key) {
    return json_number_value(json_object_get(object, key));
}

typedef struct ranked_record {
    double number;
    size_t position;
    json_t *record;
} ranked_record;

static int larger_first(const void *left, const void *right) {
    const ranked_record *a = left;
    const ranked_record *b = right;
    if (a->number != b->number) {
        return a->number > b->number ? -1 : 1;
    }
    return a->position < b->position ? -1 : 1;
}

void sort_records(json_t *list, const char *key) {
    const size_t count = json_array_size(list);
    ranked_record *ranks = allocate_list(count, sizeof *ranks);
    for (size_t i = 0; i < count; i++) {
        json_t *record = json_incref(json_array_get(list, i));
        ranks[i] = (ranked_record){get_number(record, key), i, record};
    }
    qsort(ranks, count, sizeof *ranks, larger_first);
    for (size_t i = 0; i < count; i++) {
        (void)json_array_set_new(list, i, ranks[i].record);
    }
    free(ranks);
}

// Such as "CONV_2D #3 block1/conv + ADD #4 block1/add"; the layer's own name if it has no origin.
static json_t *summarise_origins(const json_t *layer) {
    enum { MOST_NAMED = 4 };
    const json_t *origins = json_object_get(layer, "origins");
    const size_t count = json_array_size(origins);
    char *text = format_text("%s", count ? "" : get_text(layer, "name"));
    for (size_t i = 0; i < count && i <= MOST_NAMED; i++) {
        const json_t *origin = json_array_get(origins, i);
        const char *name = get_text(origin, "name");
        char *before = text;
        text = i == MOST_NAMED
                   ? format_text("%s + %zu more", before, count - i)
                   : format_text("%s%s%s #%.0f%s%s", before, i ? " + " : "", get_text(origin, "op"),
                                 get_number(origin, "index"), *name ? " " : "", name);
        free(before);
    }
    json_t *summary = json_string(text);
    free(text);
    return summary;
}

json_t *with_origin_summaries(const json_t *layers) {
    json_t *rows = json_array();
    for (size_t i = 0; i < json_array_size(layers); i++) {
        json_t *row = json_copy(json_array_get(layers, i));
        put(row, "from", summarise_origins(row));
        append(rows, row);
    }
    return rows;
}
