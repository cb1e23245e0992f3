// Lists and dictionaries as Python prints them, read as JSON. JSON itself passes unchanged.
#ifndef CLI_DATA_PYTHON_LITERAL_H
#define CLI_DATA_PYTHON_LITERAL_H

#include <jansson.h>

// free() the result.
char *python_as_json(const char *from);

// NULL unless the text is a list or a map.
json_t *json_from_python(const char *text);

#endif
