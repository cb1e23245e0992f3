// Runs a model file: the digit classifier, on a digit that is drawn below.
//
//     run_file examples/digits/digits.onnx
#include <ulna/ulna.h>

static const float seven[8][8] = {
    {0, 0, 1, 1, 1, 1, 1, 0}, //
    {0, 0, 0, 0, 0, 1, 1, 0}, //
    {0, 0, 0, 0, 0, 1, 0, 0}, //
    {0, 0, 0, 0, 1, 1, 0, 0}, //
    {0, 0, 1, 1, 1, 1, 1, 0}, //
    {0, 0, 0, 1, 1, 0, 0, 0}, //
    {0, 0, 0, 1, 0, 0, 0, 0}, //
    {0, 0, 1, 1, 0, 0, 0, 0},
};

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "examples/digits/digits.onnx";
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;

    const bool failed = ulna_runtime_create(NULL, &runtime, &error) ||
                        ulna_model_load(runtime, path, NULL, &model, &error) ||
                        ulna_session_create(model, &session, &error) ||
                        ulna_session_set_input(session, 0, seven, sizeof seven, NULL, &error) ||
                        ulna_session_run(session, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        const ulna_tensor *output = ulna_session_output(session, 0);
        for (size_t digit = 0; digit < ulna_tensor_count(output); digit++) {
            printf("%zu: %.2f\n", digit, ((const float *)output->data)[digit]);
        }
    }

    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
