#include "formats/tflite/metadata.h"

#include "base/sizes.h"

#include <stdio.h>
#include <string.h>

// ---- The ModelMetadata FlatBuffer, as of version 1.5 of its schema

enum { ROOT_SUBGRAPHS = 3, SUBGRAPH_INPUT_PORTS = 2, SUBGRAPH_CUSTOM = 9 };
enum { PORT_CONTENT = 3, PORT_PROCESS_UNITS = 4, PORT_FILES = 6 };
enum { CUSTOM_NAME, CUSTOM_DATA };
enum { UNION_TYPE, UNION_TABLE, FILE_TYPE = 2 };
enum { MOST_NUMBERS = 16, LONGEST_NUMBER = 24 };

// The kinds of table. The members of a union, and the types of file, follow on from their first.
typedef enum table_kind {
    IN_MODEL,
    IN_PORT,
    IN_CONTENT,
    IN_BOXES = IN_CONTENT + 3,
    IN_AUDIO,
    IN_UNIT = 0x100 + IN_CONTENT,
    IN_NORMALIZATION,
    IN_CALIBRATION,
    IN_THRESHOLDING,
    IN_FILE = 0x100 + IN_UNIT,
    IN_AXIS_LABELS = IN_FILE + 2,
    IN_VALUE_LABELS,
    IN_CALIBRATION_FILE,
} table_kind;

typedef enum field_type { TEXT, WORD, COUNT, REAL, COUNTS, REALS } field_type;

typedef struct field {
    uint16_t table;
    uint8_t index, type;
    char key[20];
    char words[36]; // an enumeration's, each followed by a space
} field;

static const field fields[] = {
    {IN_MODEL, 0, TEXT, "name"},
    {IN_MODEL, 1, TEXT, "description"},
    {IN_MODEL, 2, TEXT, "version"},
    {IN_MODEL, 4, TEXT, "author"},
    {IN_MODEL, 5, TEXT, "license"},
    {IN_PORT, 0, TEXT, "meaning"},
    {IN_PORT, 1, TEXT, "description"},
    {IN_CONTENT, UNION_TYPE, WORD, "content", " features image boxes audio "},
    {IN_BOXES, 0, COUNTS, "box_order"},
    {IN_BOXES, 1, WORD, "box_type", " boundaries upper_left center "},
    {IN_BOXES, 2, WORD, "box_units", "ratio pixel "},
    {IN_AUDIO, 0, COUNT, "sample_rate"},
    {IN_AUDIO, 1, COUNT, "channels"},
    {IN_NORMALIZATION, 0, REALS, "mean"},
    {IN_NORMALIZATION, 1, REALS, "std"},
    {IN_CALIBRATION, 0, WORD, "score_transform", "identity log inverse_logistic "},
    {IN_CALIBRATION, 1, REAL, "default_score"},
    {IN_THRESHOLDING, 0, REAL, "score_threshold"},
    {IN_AXIS_LABELS, 0, TEXT, "labels"},
    {IN_VALUE_LABELS, 0, TEXT, "value_labels"},
    {IN_CALIBRATION_FILE, 0, TEXT, "calibration"},
};

// Whose entries are being added: the model's, or a port's.
typedef struct subject {
    ulna_tflite_reader *reader;
    ulna_flat_file *file;
    const char *prefix;
} subject;

static void add_entry(const subject *owner, const char *name, ulna_bytes value) {
    if (ulna_flat_spend(owner->file, strlen(owner->prefix) + value.size + sizeof(ulna_metadata))) {
        ulna_tflite_reader *reader = owner->reader;
        char *key = ulna_arena_format(&reader->arena, "%s%s", owner->prefix, name);
        ulna_add_metadata(reader->root, ulna_graph_check(reader->root, key), value.data,
                          value.size);
    }
}

static ulna_bytes word_at(const char *words, int index) {
    for (; index > 0 && *words; index--) {
        words = strchr(words, ' ') + 1;
    }
    return (ulna_bytes){words, strcspn(words, " ")};
}

// Writes a comma first. The decimal mark is a point whatever the program's locale.
static size_t write_number(char *text, double number) {
    const int length = snprintf(text, LONGEST_NUMBER, ",%.7g", number);
    char *mark = strchr(text + 1, ',');
    if (mark) {
        *mark = '.';
    }
    return (size_t)length;
}

static ulna_bytes format_numbers(ulna_flat_table table, const field *each, char *text) {
    size_t length = 0;
    if (each->type == COUNT || each->type == REAL) {
        length = write_number(text, each->type == REAL
                                        ? (double)ulna_flat_float(table, each->index)
                                        : (double)(uint32_t)ulna_flat_int(table, each->index, 0));
    } else {
        const ulna_flat_vector list = ulna_flat_ints(table, each->index);
        for (size_t i = 0; i < list.count && list.count <= MOST_NUMBERS; i++) {
            length += write_number(text + length, each->type == REALS
                                                      ? (double)ulna_flat_float_at(list, i)
                                                      : (double)ulna_flat_int_at(list, i));
        }
    }
    return (ulna_bytes){text + 1, length ? length - 1 : 0};
}

static void add_fields(const subject *owner, int kind, ulna_flat_table table) {
    char numbers[MOST_NUMBERS * LONGEST_NUMBER];
    for (const field *each = fields; each < fields + ULNA_COUNT_OF(fields); each++) {
        if (each->table != kind) {
            continue;
        }
        ulna_bytes value;
        if (each->type == TEXT) {
            value = ulna_flat_bytes(table, each->index);
        } else if (each->type == WORD) {
            value = word_at(each->words, ulna_flat_byte(table, each->index, 0));
        } else {
            value = format_numbers(table, each, numbers);
        }
        if (value.size) {
            add_entry(owner, each->key, value);
        }
    }
}

static void add_union(const subject *owner, int first_kind, ulna_flat_table holder) {
    const int member = ulna_flat_byte(holder, UNION_TYPE, 0);
    if (member) {
        add_fields(owner, first_kind, holder);
        add_fields(owner, first_kind + member, ulna_flat_child(holder, UNION_TABLE));
    }
}

static void add_port(const subject *owner, ulna_flat_table port) {
    add_fields(owner, IN_PORT, port);
    add_union(owner, IN_CONTENT, ulna_flat_child(port, PORT_CONTENT));
    const ulna_flat_vector units = ulna_flat_tables(port, PORT_PROCESS_UNITS);
    for (size_t i = 0; i < units.count; i++) {
        add_union(owner, IN_UNIT, ulna_flat_table_at(units, i));
    }
    // Of several files of one type, the first is the default and the rest are translations.
    const ulna_flat_vector files = ulna_flat_tables(port, PORT_FILES);
    bool is_seen[UINT8_MAX + 1] = {0};
    for (size_t i = 0; i < files.count; i++) {
        const ulna_flat_table file = ulna_flat_table_at(files, i);
        const int type = ulna_flat_byte(file, FILE_TYPE, 0);
        if (!is_seen[type]) {
            add_fields(owner, IN_FILE + type, file);
        }
        is_seen[type] = true;
    }
}

static void add_ports(subject *owner, ulna_flat_table subgraph, bool are_outputs) {
    ulna_tflite_reader *reader = owner->reader;
    const ulna_flat_vector ports = ulna_flat_tables(subgraph, SUBGRAPH_INPUT_PORTS + are_outputs);
    for (size_t i = 0; i < ports.count && !owner->file->is_damaged; i++) {
        const ulna_port *port = are_outputs ? ulna_network_output(reader->root, i)
                                            : ulna_network_input(reader->root, i);
        if (!port) {
            return;
        }
        char *prefix = ulna_arena_format(&reader->arena, "%s.%s.", are_outputs ? "output" : "input",
                                         port->name);
        owner->prefix = ulna_graph_check(reader->root, prefix);
        if (prefix) {
            add_port(owner, ulna_flat_table_at(ports, i));
        }
    }
}

void ulna_tflite_read_metadata(ulna_tflite_reader *reader, ulna_bytes buffer, size_t subgraph) {
    ulna_flat_file file;
    const ulna_flat_table root = ulna_flat_open(&file, buffer);
    subject owner = {reader, &file, ""};
    add_fields(&owner, IN_MODEL, root);
    const ulna_flat_table described =
        ulna_flat_table_at(ulna_flat_tables(root, ROOT_SUBGRAPHS), subgraph);
    const ulna_flat_vector customs = ulna_flat_tables(described, SUBGRAPH_CUSTOM);
    for (size_t i = 0; i < customs.count; i++) {
        const ulna_flat_table custom = ulna_flat_table_at(customs, i);
        add_entry(&owner, ulna_flat_text(custom, CUSTOM_NAME),
                  ulna_flat_bytes(custom, CUSTOM_DATA));
    }
    add_ports(&owner, described, false);
    add_ports(&owner, described, true);
}

// ---- The zip archive: the offsets of the fields of its three records, and their sizes

enum { END_DIRECTORY_SIZE = 12, END_DIRECTORY = 16, END_BYTES = 22 };
enum { ENTRY_METHOD = 10, ENTRY_SIZE = 20, ENTRY_LENGTHS = 28, ENTRY_LOCAL = 42, ENTRY_BYTES = 46 };
enum { LOCAL_LENGTHS = 26, LOCAL_BYTES = 30 };
enum { ENTRY_MAGIC = 0x02014b50, END_MAGIC = 0x06054b50, STORED = 0, DEFLATED = 8 };

static uint64_t load(ulna_flat_file *file, uint64_t position, size_t size) {
    const ulna_flat_vector number = {file, (size_t)position, 1, size};
    return (uint32_t)ulna_flat_int_at(number, 0);
}

void ulna_tflite_read_archive(ulna_tflite_reader *reader) {
    const ulna_bytes bytes = reader->file.bytes;
    ulna_flat_file file = {bytes, bytes.size, false};
    const uint64_t end = bytes.size - END_BYTES;
    if (load(&file, end, 4) != END_MAGIC) {
        return;
    }
    // Offsets count from the model's start, or from the archive's if that was made apart.
    uint64_t entry = end - load(&file, end + END_DIRECTORY_SIZE, 4);
    const uint64_t origin = entry - load(&file, end + END_DIRECTORY, 4);
    while (load(&file, entry, 4) == ENTRY_MAGIC && !file.is_damaged) {
        const uint64_t method = load(&file, entry + ENTRY_METHOD, 2);
        const ulna_bytes name =
            ulna_flat_span(&file, entry + ENTRY_BYTES, load(&file, entry + ENTRY_LENGTHS, 2));
        const uint64_t local = origin + load(&file, entry + ENTRY_LOCAL, 4);
        const uint64_t start = local + LOCAL_BYTES + load(&file, local + LOCAL_LENGTHS, 2) +
                               load(&file, local + LOCAL_LENGTHS + 2, 2);
        const ulna_bytes content = ulna_flat_span(&file, start, load(&file, entry + ENTRY_SIZE, 4));
        if (name.size && (method == STORED || method == DEFLATED)) {
            char *key =
                ulna_arena_format(&reader->arena, "%.*s", (int)name.size, (const char *)name.data);
            if (ulna_graph_check(reader->root, key)) {
                add_entry(&(subject){reader, &file, method ? "deflated." : "file."}, key, content);
            }
        }
        entry += ENTRY_BYTES + name.size + load(&file, entry + ENTRY_LENGTHS + 2, 2) +
                 load(&file, entry + ENTRY_LENGTHS + 4, 2);
    }
}
