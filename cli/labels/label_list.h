// Names with their classes' numbers: one reading of a label file.
#ifndef CLI_LABELS_LABEL_LIST_H
#define CLI_LABELS_LABEL_LIST_H

#include <ulna/tensor.h>

#define LABEL_BLANKS " \t"

enum { MOST_LABEL_DIGITS = 9 };

typedef struct label {
    size_t number;
    char *name;
} label;

typedef struct label_list {
    label *items;
    size_t count;
} label_list;

// Copies the name, without the blanks around it.
void label_list_add(label_list *list, size_t number, const char *name, size_t length);

// Sorts by number. False if a number repeats.
bool label_list_sort(label_list *list);

// One more than the highest number of a sorted list.
size_t label_list_span(const label_list *list);

// Leaves it empty.
void label_list_free(label_list *list);

// Whether the text is a class's number and nothing else. Data frames may write 7 as 7.0.
bool is_class_number(const char *text);

#endif
