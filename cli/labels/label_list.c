#include "labels/label_list.h"

#include "memory.h"
#include "text.h"

#include <stdlib.h>
#include <string.h>

void label_list_add(label_list *list, size_t number, const char *name, size_t length) {
    for (; length > 0 && strchr(LABEL_BLANKS, *name); length--) {
        name++;
    }
    while (length > 0 && strchr(LABEL_BLANKS, name[length - 1])) {
        length--;
    }
    list->items = grow_list(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = (label){number, memcpy(allocate(length + 1), name, length)};
}

static int by_number(const void *left, const void *right) {
    const size_t a = ((const label *)left)->number;
    const size_t b = ((const label *)right)->number;
    return (a > b) - (a < b);
}

bool label_list_sort(label_list *list) {
    if (list->items) {
        qsort(list->items, list->count, sizeof *list->items, by_number);
    }
    for (size_t i = 1; list->items && i < list->count; i++) {
        if (list->items[i - 1].number == list->items[i].number) {
            return false;
        }
    }
    return true;
}

size_t label_list_span(const label_list *list) {
    return list->count ? list->items[list->count - 1].number + 1 : 0;
}

void label_list_free(label_list *list) {
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
    }
    free(list->items);
    *list = (label_list){0};
}

bool is_class_number(const char *text) {
    const size_t digits = count_digits(text);
    return digits > 0 && digits <= MOST_LABEL_DIGITS &&
           (!text[digits] || strcmp(text + digits, ".0") == 0);
}
