// Mappings at offsets within a page, of descriptors that forbid writing, and of files that change.
#include "os/mapping.h"
#include "support/fixture.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { OFFSET = 70001 }; // past the first page, whatever its size

typedef struct scratch_file {
    char path[32];
    int fd;
} scratch_file;

static int make_file(void **state) {
    static scratch_file file;
    file = (scratch_file){"/tmp/ulna-mapping-XXXXXX"};
    file.fd = mkstemp(file.path);
    *state = &file;
    return pwrite(file.fd, "abcd", 4, OFFSET) == 4 ? 0 : -1;
}

static int remove_file(void **state) {
    const scratch_file *file = *state;
    unlink(file->path);
    return close(file->fd);
}

static void writes_to_shared_memory_reach_its_file(void **state) {
    const scratch_file *file = *state;
    ulna_shared_memory memory;
    assert_int_equal(ulna_shared_memory_open(&memory, file->fd, OFFSET + 1, 3, NULL), ULNA_OK);
    assert_false(memory.is_read_only || memory.is_dma_buf);
    assert_memory_equal(memory.data, "bcd", 3);
    *(char *)memory.data = 'B';
    ulna_shared_memory_close(&memory);
    char text[4];
    assert_int_equal(pread(file->fd, text, 4, OFFSET), 4);
    assert_memory_equal(text, "aBcd", 4);
}

static void a_descriptor_that_forbids_writing_is_mapped_read_only(void **state) {
    const int fd = open(((const scratch_file *)*state)->path, O_RDONLY);
    ulna_shared_memory memory;
    assert_int_equal(ulna_shared_memory_open(&memory, fd, OFFSET, 4, NULL), ULNA_OK);
    close(fd);
    assert_true(memory.is_read_only);
    assert_memory_equal(memory.data, "abcd", 4);
    ulna_shared_memory_close(&memory);
}

static void evicted_pages_come_back_and_the_end_is_a_limit(void **state) {
    const int fd = ((const scratch_file *)*state)->fd;
    void *data = NULL;
    assert_int_equal(ulna_mmap_descriptor(fd, OFFSET, 5, &data, NULL), ULNA_INVALID_ARGUMENT);
    assert_int_equal(ulna_mmap_descriptor(fd, OFFSET, 4, &data, NULL), ULNA_OK);
    ulna_evict_pages(data, 4);
    assert_memory_equal(data, "abcd", 4);
    ulna_unmap(data, 4);
}

static void a_file_is_modified_by_a_write_but_not_by_losing_its_name(void **state) {
    const scratch_file *file = *state;
    ulna_bytes bytes;
    ulna_file_stamp stamp;
    assert_int_equal(ulna_mmap_file(file->path, &bytes, &stamp, NULL), ULNA_OK);
    assert_int_equal(bytes.size, OFFSET + 4);
    assert_false(ulna_file_was_modified(file->path, &stamp));
    assert_int_equal(pwrite(file->fd, "e", 1, OFFSET + 4), 1);
    assert_true(ulna_file_was_modified(file->path, &stamp));
    unlink(file->path);
    assert_false(ulna_file_was_modified(file->path, &stamp));
    ulna_unmap((void *)bytes.data, bytes.size);
}

#define FILE_TEST(test) cmocka_unit_test_setup_teardown(test, make_file, remove_file)

int main(void) {
    const struct CMUnitTest tests[] = {
        FILE_TEST(writes_to_shared_memory_reach_its_file),
        FILE_TEST(a_descriptor_that_forbids_writing_is_mapped_read_only),
        FILE_TEST(evicted_pages_come_back_and_the_end_is_a_limit),
        FILE_TEST(a_file_is_modified_by_a_write_but_not_by_losing_its_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
