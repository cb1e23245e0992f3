// Paths beyond ASCII and past 260 letters, and replacing files. The system's own wide calls, given
// the names in UTF-16, say what is on the disk.
#include "os/file.h"
#include "os/mapping.h"
#include "os/pipe.h"
#include "support/layers.h"

#include <pthread.h>
#include <string.h>
#include <wchar.h>
#include <windows.h>

#define ROOT ULNA_BUILD_FOLDER "/tests/windows_files"
#define FOREIGN "mod\xC3\xA8le \xE6\xA8\xA1\xF0\x9F\xA6\xB4"
#define FOREIGN_WIDE L"mod\x00E8le \x6A21\xD83E\xDDB4"
#define FIFTY "a folder with a name of fifty letters, as few have"
#define DEEP "/" FIFTY "/" FIFTY "/" FIFTY "/" FIFTY "/" FIFTY "/" FIFTY

static ulna_status put(const char *path, const char *text, ulna_error *error) {
    return ulna_write_file(path, &(ulna_bytes){text, strlen(text)}, 1, true, error);
}

static void expect_text(const char *path, const char *text) {
    ulna_bytes bytes;
    ulna_file_stamp stamp;
    assert_int_equal(ulna_mmap_file(path, &bytes, &stamp, NULL), ULNA_OK);
    assert_int_equal(bytes.size, strlen(text));
    assert_memory_equal(bytes.data, text, bytes.size);
    ulna_unmap((void *)bytes.data, bytes.size);
}

static size_t count_matches(const wchar_t *pattern) {
    WIN32_FIND_DATAW found;
    HANDLE search = FindFirstFileW(pattern, &found);
    size_t count = search != INVALID_HANDLE_VALUE;
    while (count && FindNextFileW(search, &found)) {
        count++;
    }
    FindClose(search);
    return count;
}

static void names_are_utf8_and_bytes_are_not_translated(void **state) {
    fixture *f = *state;
    expect_ok(f, ulna_make_folder(ROOT "/" FOREIGN "/", &f->error));
    expect_ok(f, put(ROOT "\\" FOREIGN "/" FOREIGN, "a\nb\r\n\x1A!", &f->error));
    assert_int_equal(count_matches(L"" ROOT "/" FOREIGN_WIDE "/" FOREIGN_WIDE), 1);
    expect_text(ROOT "/" FOREIGN "\\" FOREIGN, "a\nb\r\n\x1A!");
    expect_error(f, put(ROOT "/\xE8", "", &f->error), ULNA_IO_ERROR, "(error 1113)");
}

static void a_path_may_be_long(void **state) {
    fixture *f = *state;
    expect_ok(f, ulna_make_folder(ROOT DEEP, &f->error));
    expect_ok(f, put(ROOT DEEP "/other/../file", "deep", &f->error));
    expect_text(ROOT DEEP "\\.\\file", "deep");

    char real[ULNA_PATH_MAX]; // of a short one, since Wine 8 cannot tell that of a long one
    assert_true(ulna_real_path(ROOT "\\" FIFTY "\\..", real));
    assert_memory_equal(real + 1, ":/", 2);
    assert_string_equal(strrchr(real, '/'), "/windows_files");
    char verbatim[2 * ULNA_PATH_MAX];
    (void)snprintf(verbatim, sizeof verbatim, "\\\\?\\%s" DEEP "/file", real);
    expect_text(verbatim, "deep");

    static char endless[2 * ULNA_PATH_MAX];
    memset(endless, 'a', sizeof endless - 1);
    assert_int_equal(put(endless, "", NULL), ULNA_IO_ERROR);
}

static void a_mapped_file_is_replaced_and_its_reader_keeps_the_old_one(void **state) {
    fixture *f = *state;
    expect_ok(f, ulna_make_folder(ROOT, &f->error));
    expect_ok(f, put(ROOT "/busy", "old", &f->error));
    ulna_bytes old;
    ulna_file_stamp stamp;
    expect_ok(f, ulna_mmap_file(ROOT "/busy", &old, &stamp, &f->error));
    expect_ok(f, put(ROOT "/busy", "newer", &f->error));
    assert_false(ulna_file_was_modified(ROOT "/busy", &stamp));
    ulna_evict_pages(old.data, old.size);
    assert_memory_equal(old.data, "old", 3);
    expect_text(ROOT "/busy", "newer");
    ulna_unmap((void *)old.data, old.size);
    assert_int_equal(count_matches(L"" ROOT "/ulna.*"), 0);
}

static void a_refused_write_leaves_the_earlier_file_and_no_other(void **state) {
    fixture *f = *state;
    expect_ok(f, ulna_make_folder(ROOT, &f->error));
    expect_ok(f, put(ROOT "/held", "old", &f->error));
    HANDLE held =
        CreateFileW(L"" ROOT "/held", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    expect_error(f, put(ROOT "/held", "new", &f->error), ULNA_IO_ERROR, "cannot write");
    assert_true(CloseHandle(held));
    expect_text(ROOT "/held", "old");
    assert_int_equal(count_matches(L"" ROOT "/ulna.*"), 0);

    expect_error(f, put(ROOT, "", &f->error), ULNA_IO_ERROR, "it is a folder");
    expect_error(f, put("NUL", "", &f->error), ULNA_IO_ERROR, "not a regular file");
    expect_error(f, put(ROOT "/missing/file", "", &f->error), ULNA_IO_ERROR, "(error 3)");
    expect_error(f, ulna_make_folder(ROOT "/held/below", &f->error), ULNA_IO_ERROR,
                 "cannot make the folder");
}

static void a_plug_in_loads_from_such_a_path(void **state) {
    fixture *f = *state;
    ulna_bytes bytes;
    ulna_file_stamp stamp;
    expect_ok(f, ulna_make_folder(ROOT DEEP, &f->error));
    expect_ok(f, ulna_mmap_file(ULNA_BUILD_FOLDER "/tests/plugins/smallest.dll", &bytes, &stamp,
                                &f->error));
    expect_ok(f, ulna_write_file(ROOT DEEP "/" FOREIGN ".dll", &bytes, 1, false, &f->error));
    ulna_unmap((void *)bytes.data, bytes.size);
    expect_ok(f, ulna_runtime_load_plugin(f->runtime, ROOT DEEP "/" FOREIGN ".dll", &f->error));

    expect_ok(f, put(ROOT "/text.dll", "This is no program, whatever its name says.", &f->error));
    expect_error(f, ulna_runtime_load_plugin(f->runtime, ROOT "/text.dll", &f->error),
                 ULNA_IO_ERROR, "it is not a DLL");
}

static void *write_and_close(void *pipe) {
    DWORD written = 0;
    ConnectNamedPipe(pipe, NULL);
    WriteFile(pipe, "<html>", 6, &written, NULL);
    FlushFileBuffers(pipe);
    CloseHandle(pipe);
    return NULL;
}

static void a_named_pipe_is_read_to_its_end(void **state) {
    fixture *f = *state;
    char name[64];
    (void)snprintf(name, sizeof name, "\\\\.\\pipe\\ulna-%lu", GetCurrentProcessId());
    HANDLE pipe = CreateNamedPipeA(name, PIPE_ACCESS_OUTBOUND, 0, 1, 0, 0, 0, NULL);
    assert_true(ulna_is_pipe(name) && !ulna_is_pipe(ROOT));
    pthread_t writer;
    assert_int_equal(pthread_create(&writer, NULL, write_and_close, pipe), 0);
    ulna_network *network = NULL;
    expect_error(f, ulna_network_read_file(f->runtime, name, NULL, &network, &f->error),
                 ULNA_INVALID_MODEL, "is a web page");
    pthread_join(writer, NULL);
}

static void descriptors_are_refused(void **state) {
    fixture *f = *state;
    fixture_run(f, unary(f, NULL, fixture_input(f, INFO(ULNA_FLOAT32, 1), FLOATS(3)), ULNA_NEG));
    ulna_buffer *buffer = NULL;
    expect_error(f, ulna_buffer_from_fd(f->session, 0, 0, 4, &buffer, &f->error), ULNA_UNSUPPORTED,
                 "cannot map descriptor 0 on Windows");
    assert_null(buffer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(names_are_utf8_and_bytes_are_not_translated),
        FIXTURE_TEST(a_path_may_be_long),
        FIXTURE_TEST(a_mapped_file_is_replaced_and_its_reader_keeps_the_old_one),
        FIXTURE_TEST(a_refused_write_leaves_the_earlier_file_and_no_other),
        FIXTURE_TEST(a_plug_in_loads_from_such_a_path),
        FIXTURE_TEST(a_named_pipe_is_read_to_its_end),
        FIXTURE_TEST(descriptors_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
