#include "labels/label_json.h"

#include "data/python_literal.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

// The likeliest first, and ending with NULL.
static const char *const list_keys[] = {"id2label",    "labels",     "names",    "classes",
                                        "class_names", "categories", "label2id", NULL};
static const char *const name_keys[] = {"display_name", "name", "label", "class_name", NULL};
static const char *const number_keys[] = {"index", "id", "class_id", NULL};

// Names such as "[CLS]", "[0] cat" and "{" start with a bracket too.
static bool opens_json(const char *text) {
    const char *first = text + strspn(text, SPACE "[{");
    const size_t digits = count_digits(first);
    return (*text == '[' || *text == '{') &&
           (*first == '"' || *first == '\'' || (digits && first[digits] == ':'));
}

static json_t *first_member(const json_t *object, const char *const *keys) {
    while (*keys && !json_object_get(object, *keys)) {
        keys++;
    }
    return *keys ? json_object_get(object, *keys) : NULL;
}

// A string, a record, or Keras's pair of a WordNet id and a name. Otherwise NULL.
static const char *name_in(const json_t *value) {
    if (json_array_size(value) == 2) {
        return json_string_value(json_array_get(value, 1));
    }
    return json_string_value(json_is_object(value) ? first_member(value, name_keys) : value);
}

// Negative if it is no class's number.
static json_int_t number_in(const json_t *value) {
    if (json_is_string(value) && is_class_number(json_string_value(value))) {
        return strtol(json_string_value(value), NULL, 10);
    }
    return json_is_integer(value) && json_integer_value(value) <= INT32_MAX
               ? json_integer_value(value)
               : -1;
}

static bool add(label_list *labels, json_int_t number, const char *name) {
    if (number < 0 || !name) {
        return false;
    }
    label_list_add(labels, (size_t)number, name, strlen(name));
    return true;
}

static bool read_list(const json_t *list, label_list *labels) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        const json_t *own =
            json_is_array(item) ? json_array_get(item, 0) : first_member(item, number_keys);
        const json_int_t number = number_in(own);
        if (!add(labels, number < 0 ? (json_int_t)i : number, name_in(item))) {
            return false;
        }
    }
    return true;
}

// From numbers to names, or from names to numbers.
static bool read_map(json_t *map, label_list *labels) {
    const char *key = NULL;
    const json_t *value = NULL;
    bool are_keys_numbers = true;
    json_object_foreach(map, key, value) {
        are_keys_numbers = are_keys_numbers && is_class_number(key) && name_in(value);
    }
    json_object_foreach(map, key, value) {
        if (!(are_keys_numbers ? add(labels, strtol(key, NULL, 10), name_in(value))
                               : add(labels, number_in(value), key))) {
            return false;
        }
    }
    return true;
}

static ulna_status read_value(const char *path, json_t *root, label_list *labels,
                              ulna_error *error) {
    json_t *inner = first_member(root, list_keys);
    json_t *all = json_is_array(inner) || json_is_object(inner) ? inner : root;
    if (!(json_is_array(all) ? read_list(all, labels) : read_map(all, labels)) || !labels->count) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA,
                         "'%s' has no labels that can be read: it needs a list of names, or a map "
                         "between classes' numbers and names, alone or under \"id2label\"",
                         path);
    }
    return label_list_sort(labels)
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' gives two names the same number", path);
}

// Past any comments, a Markdown fence, and Python's `labels =`.
static const char *skip_preamble(const char *text) {
    text += strspn(text, SPACE);
    while (*text == '#' || strncmp(text, "//", 2) == 0 || strncmp(text, "```", 3) == 0) {
        text += strcspn(text, "\r\n");
        text += strspn(text, SPACE);
    }
    const char *end = text + strcspn(text, "=[{\"'\r\n");
    return *end == '=' ? end + 1 + strspn(end + 1, SPACE) : text;
}

// The list or map that follows a preamble, or that is a YOLO data set's `names: ['cat', 'dog']`.
// NULL if there is none.
static const char *find_embedded(const char *text) {
    static const char key[] = "names:";
    for (const char *at = strstr(text, key); at; at = strstr(at + 1, key)) {
        const char *value = at + strlen(key) + strspn(at + strlen(key), SPACE);
        if ((at == text || at[-1] == '\n') && opens_json(value)) {
            return value;
        }
    }
    return opens_json(skip_preamble(text)) ? skip_preamble(text) : NULL;
}

ulna_status label_json_read(const char *path, const char *text, label_list *labels,
                            ulna_error *error) {
    const bool is_whole = opens_json(text + strspn(text, SPACE));
    const char *start = is_whole ? text : find_embedded(text);
    if (!start) {
        return ULNA_OK;
    }
    char *json = python_as_json(start);
    json_error_t problem;
    json_t *root = json_loads(
        json, JSON_REJECT_DUPLICATES | (is_whole ? 0 : JSON_DISABLE_EOF_CHECK), &problem);
    free(json);
    if (!root) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "cannot read '%s' as JSON: line %d%s: %s", path,
                         problem.line, is_whole ? "" : " of its names", problem.text);
    }
    const ulna_status status = read_value(path, root, labels, error);
    json_decref(root);
    return status;
}
