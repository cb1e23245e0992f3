// A plug-in for qemu-aarch64 that counts the instructions between two calls of getppid(). With
// `-d plugin` it then logs a line for each block that ran:
//
//     address  times  instructions  vector instructions  function
//
// It is for programs that compute on one thread. qemu's packages have no header for plug-ins, so
// the little that it needs of version 1 of their interface, which lasted until 8.2, is declared
// here.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

enum { ADD_U64 = 0, GETPPID = 173 };

typedef struct qemu_block qemu_block;
typedef struct qemu_instruction qemu_instruction;
typedef void on_translation(uint64_t id, qemu_block *block);
// The call's arguments follow, and are not needed.
typedef void on_system_call(uint64_t id, unsigned processor, int64_t number);

void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, on_translation *callback);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, on_system_call *callback);
void qemu_plugin_register_vcpu_tb_exec_inline(qemu_block *block, int op, void *to, uint64_t value);
size_t qemu_plugin_tb_n_insns(const qemu_block *block);
uint64_t qemu_plugin_tb_vaddr(const qemu_block *block);
qemu_instruction *qemu_plugin_tb_get_insn(const qemu_block *block, size_t index);
const void *qemu_plugin_insn_data(const qemu_instruction *instruction);
const char *qemu_plugin_insn_symbol(const qemu_instruction *instruction);
void qemu_plugin_outs(const char *text);

EXPORTED int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments);
EXPORTED int qemu_plugin_version = 1;

typedef struct tally {
    uint64_t address, times;
    size_t instructions, vector_instructions;
    const char *function; // NULL outside the main program
    struct tally *next;
} tally;

static tally *tallies;

// Whether it takes a floating-point or vector unit. Loads and stores do not.
static int is_vector(const qemu_instruction *instruction) {
    uint32_t code = 0;
    memcpy(&code, qemu_plugin_insn_data(instruction), sizeof code);
    return (code >> 25 & 7) == 7;
}

static void add_tally(uint64_t id, qemu_block *block) {
    (void)id;
    tally *added = malloc(sizeof *added);
    if (!added) {
        abort();
    }
    *added = (tally){.address = qemu_plugin_tb_vaddr(block),
                     .instructions = qemu_plugin_tb_n_insns(block),
                     .function = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(block, 0)),
                     .next = tallies};
    for (size_t i = 0; i < added->instructions; i++) {
        added->vector_instructions += is_vector(qemu_plugin_tb_get_insn(block, i));
    }
    tallies = added;
    qemu_plugin_register_vcpu_tb_exec_inline(block, ADD_U64, &added->times, 1);
}

static void start_or_stop(uint64_t id, unsigned processor, int64_t number) {
    static int marks;
    (void)id;
    (void)processor;
    if (number != GETPPID) {
        return;
    }
    marks++;
    for (tally *each = tallies; each; each = each->next) {
        if (marks == 2 && each->times) {
            char line[256];
            (void)snprintf(line, sizeof line, "%llx %llu %zu %zu %.160s\n",
                           (unsigned long long)each->address, (unsigned long long)each->times,
                           each->instructions, each->vector_instructions,
                           each->function && *each->function ? each->function : "?");
            qemu_plugin_outs(line);
        }
        each->times = 0;
    }
}

int qemu_plugin_install(uint64_t id, const void *info, int count, char **arguments) {
    (void)info;
    (void)count;
    (void)arguments;
    qemu_plugin_register_vcpu_tb_trans_cb(id, add_tally);
    qemu_plugin_register_vcpu_syscall_cb(id, start_or_stop);
    return 0;
}
