#include "data/npz.h"

#ifdef HAS_ZIP

#include "data/npy.h"
#include "memory.h"
#include "terminal.h"

#include <stdlib.h>
#include <string.h>
#include <zip.h>

// Frees the name.
static zip_int64_t locate(zip_t *archive, char *name) {
    const zip_int64_t index = zip_name_locate(archive, name, 0);
    free(name);
    return index;
}

static ulna_status choose(const file_content *file, zip_t *archive, const npz_request *wanted,
                          zip_uint64_t *chosen, ulna_error *error) {
    enum { MOST_NAMED = 8 };
    const zip_int64_t count = zip_get_num_entries(archive, 0);
    zip_int64_t index = locate(archive, format_text("%s.npy", wanted->name));
    if (index < 0) {
        index = locate(archive, format_text("arr_%zu.npy", wanted->position));
    }
    if (index >= 0 || (count == 1 && wanted->takes_lone_array)) {
        *chosen = index < 0 ? 0 : (zip_uint64_t)index;
        return ULNA_OK;
    }
    ulna_error_set(error, ULNA_INVALID_DATA, "'%s' has no array '%s' or 'arr_%zu'; it holds%s",
                   file->path, wanted->name, wanted->position, count ? "" : " nothing");
    for (zip_int64_t i = 0; i < count && i <= MOST_NAMED; i++) {
        const char *name = i < MOST_NAMED ? zip_get_name(archive, (zip_uint64_t)i, 0) : "...";
        const size_t used = strlen(error->message);
        (void)snprintf(error->message + used, sizeof error->message - used, "%s %s", i ? "," : "",
                       name ? name : "?");
    }
    return ULNA_INVALID_DATA;
}

// Asking for a byte more than there should be makes libzip check the checksum.
static ulna_status unpack(zip_t *archive, zip_uint64_t index, file_content *member,
                          ulna_error *error) {
    zip_file_t *stream = zip_fopen_index(archive, index, 0);
    if (!stream) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "cannot unpack '%s': %s", member->path,
                         zip_strerror(archive));
    }
    char beyond = 0;
    const bool is_whole =
        zip_fread(stream, member->bytes, member->size) == (zip_int64_t)member->size &&
        zip_fread(stream, &beyond, 1) == 0;
    (void)zip_fclose(stream);
    return is_whole ? ULNA_OK
                    : ULNA_FAIL(error, ULNA_INVALID_DATA,
                                "'%s' is damaged: it does not match its size and checksum",
                                member->path);
}

static ulna_status read_array(const file_content *file, zip_t *archive, const npz_request *wanted,
                              array *values, ulna_error *error) {
    zip_uint64_t index = 0;
    ULNA_TRY(choose(file, archive, wanted, &index, error));
    zip_stat_t facts;
    if (zip_stat_index(archive, index, 0, &facts) != 0) {
        return ULNA_FAIL(error, ULNA_INVALID_DATA, "cannot unpack '%s': %s", file->path,
                         zip_strerror(archive));
    }
    if (facts.size > wanted->max_bytes || facts.size > NPY_MAX_BYTES) {
        return ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                         "'%s' unpacks to %llu bytes, past the limit of %llu (max_array_bytes)",
                         file->path, (unsigned long long)facts.size,
                         (unsigned long long)wanted->max_bytes);
    }
    char *path = format_text("%s: %s", file->path, facts.name);
    file_content member = {path, allocate((size_t)facts.size + 1), (size_t)facts.size};
    ulna_status status = unpack(archive, index, &member, error);
    if (status == ULNA_OK) {
        status = npy_parse(&member, values, error);
    }
    if (status == ULNA_OK) {
        print_note("input '%s': %s", wanted->name, path);
    }
    free(member.bytes);
    free(path);
    return status;
}

ulna_status npz_parse(const file_content *file, const npz_request *wanted, array *values,
                      ulna_error *error) {
    zip_error_t problem;
    zip_error_init(&problem);
    zip_source_t *source = zip_source_buffer_create(file->bytes, file->size, 0, &problem);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, &problem) : NULL;
    ulna_status status = ULNA_OK;
    if (archive) {
        status = read_array(file, archive, wanted, values, error);
        zip_discard(archive);
    } else {
        status = ULNA_FAIL(error, ULNA_INVALID_DATA, "'%s' is a damaged or cut off .npz file: %s",
                           file->path, zip_error_strerror(&problem));
        zip_source_free(source);
    }
    zip_error_fini(&problem);
    return status;
}

#else

ulna_status npz_parse(const file_content *file, const npz_request *wanted, array *values,
                      ulna_error *error) {
    (void)wanted;
    (void)values;
    return fail_for_library(file, "a zip archive such as .npz", "libzip", error);
}

#endif
