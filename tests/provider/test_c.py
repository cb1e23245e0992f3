"""Against ONNX Runtime's real headers, which `make onnxruntime-headers` fetches."""

import os
import re
from pathlib import Path

import onnxruntime
import pytest
from onnx import save

from formats.onnx import graphs
from harness.shell import run
from provider import sessions

ROOT = Path(__file__).parents[2]
HEADERS = ROOT / "build/onnxruntime/include/onnxruntime/core/session"

pytestmark = pytest.mark.skipif(
    not HEADERS.exists() and not os.environ.get("ULNA_CI"), reason="run `make onnxruntime-headers`"
)

DECLARATIONS = """
#include "provider/ort_abi.h"
#include <onnxruntime_c_api.h>
#include <stddef.h>

#define HOLDS(condition) _Static_assert(condition, #condition);
#define HAS_TYPE(name, ...) HOLDS(_Generic(((TABLE *)0)->name, __VA_ARGS__: 1, default: 0))

HOLDS(ORT_API_VERSION == ORT_OLDEST_VERSION)
HOLDS(_Generic((ORTCHAR_T)0, char: 1, default: 0))

#define ENUMERATOR(name, value) HOLDS(name == value)
#define SLOT(slot, result, name, ...) \\
    HOLDS(offsetof(TABLE, name) == slot * sizeof(void *)) HAS_TYPE(name, result (*)(__VA_ARGS__))
#define PLACE(name) HOLDS(offsetof(TABLE, name) == offsetof(struct OURS, name))
#define FUNCTION(result, name, ...) PLACE(name) HAS_TYPE(name, result (*)(__VA_ARGS__))
#define FIELD(type, name) PLACE(name) HAS_TYPE(name, type)

ORT_CREATE_FACTORIES(create);
ORT_RELEASE_FACTORY(release);
HOLDS(_Generic(create, CreateEpApiFactoriesFn: 1, default: 0))
HOLDS(_Generic(release, ReleaseEpApiFactoryFn: 1, default: 0))
"""
TABLE = "#undef TABLE\n#define TABLE {type}\n{list}(SLOT)\n"
STRUCT = """
#undef TABLE
#undef OURS
#define TABLE {type}
#define OURS our_{type}
struct OURS {{ {list}(ORT_FUNCTION, ORT_SKIPPED, ORT_FIELD) }};
HOLDS(sizeof(TABLE) == sizeof(struct OURS))
{list}(FUNCTION, PLACE, FIELD)
"""

CLIENT = """
#include <onnxruntime_c_api.h>
#include <stdio.h>
#include <string.h>

%s

#define MUST(call) \\
    for (OrtStatus *status = call; status;) return puts(ort->GetErrorMessage(status)), 1

int main(int count, char **words) {
    const OrtApi *ort = OrtGetApiBase()->GetApi(ORT_API_VERSION);
    OrtEnv *env;
    OrtSessionOptions *options;
    OrtSession *session;
    OrtMemoryInfo *memory;
    OrtValue *x, *y = NULL;
    float numbers[] = {1, 2, 3}, *result;
    MUST(ort->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "client", &env));
    MUST(ort->DisableTelemetryEvents(env));
    MUST(ort->CreateSessionOptions(&options));
    MUST(ort->AddSessionConfigEntry(options, "session.disable_cpu_ep_fallback", "1"));
    MUST(use_ulna(ort, env, options, words[1]));
    MUST(ort->CreateSession(env, words[2], options, &session));
    MUST(ort->CreateCpuMemoryInfo(OrtDeviceAllocator, OrtMemTypeDefault, &memory));
    MUST(ort->CreateTensorWithDataAsOrtValue(memory, numbers, sizeof numbers, (int64_t[]){3}, 1,
                                             ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, &x));
    MUST(ort->Run(session, NULL, (const char *[]){"x"}, (const OrtValue *[]){x}, 1,
                  (const char *[]){"y"}, 1, &y));
    MUST(ort->GetTensorMutableData(y, (void **)&result));
    printf("%%g %%g %%g", result[0], result[1], result[2]);
    ort->ReleaseValue(x);
    ort->ReleaseValue(y);
    ort->ReleaseMemoryInfo(memory);
    ort->ReleaseSession(session);
    ort->ReleaseSessionOptions(options);
    MUST(ort->UnregisterExecutionProviderLibrary(env, "ulna"));
    ort->ReleaseEnv(env);
}
"""


def compile_c(text, *arguments):
    includes = ["-I", ROOT, "-isystem", HEADERS]
    run(
        "cc", "-std=c11", "-Werror", *includes, "-x", "c", "-", "-x", "none", *arguments, input=text
    )


def test_the_declarations_are_those_of_the_real_headers():
    """ort.h says which list makes which type."""
    uses = (ROOT / "provider/ort.h").read_text()
    checks = [f"{name}(ENUMERATOR)\n" for name in re.findall(r"(\w+)\(ORT_ENUMERATOR\)", uses)]
    checks += [
        STRUCT.format(type=name, list=members)
        for name, members in re.findall(r"struct (\w+) \{\s+(\w+_MEMBERS)\(", uses)
    ]
    checks.append(TABLE.format(type="OrtApi", list="ORT_API_SLOTS"))
    checks.append(TABLE.format(type="OrtEpApi", list="ORT_EP_API_SLOTS"))
    lists = re.findall(r"#define \w+\(X\b", (ROOT / "provider/ort_abi.h").read_text())
    assert len(checks) == len(lists)
    compile_c(DECLARATIONS + "".join(checks), "-fsyntax-only")


def test_a_c_program_with_the_manuals_function(tmp_path):
    (function,) = re.findall(r"```c\n(.*?)```", (ROOT / "docs/provider.md").read_text(), re.DOTALL)
    (library,) = Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so.*")
    (tmp_path / "libonnxruntime.so.1").symlink_to(library)
    compile_c(CLIENT % function, library, "-o", tmp_path / "client")
    model = graphs.model([graphs.node("Mul", "x x")], [graphs.value("x", shape=["n"])])
    save(model, tmp_path / "square.onnx")
    command = [tmp_path / "client", sessions.LIBRARY, tmp_path / "square.onnx"]
    assert run(*command, env={"LD_LIBRARY_PATH": tmp_path}) == "1 4 9"
