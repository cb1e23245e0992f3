// Adds two vectors through Android's Neural Networks API. Link it with -lneuralnetworks.
#include <android/NeuralNetworks.h>
#include <stdio.h>

static int build(ANeuralNetworksModel *model) {
    const ANeuralNetworksOperandType vector = {ANEURALNETWORKS_TENSOR_FLOAT32, 1, (uint32_t[]){2}};
    const ANeuralNetworksOperandType scalar = {ANEURALNETWORKS_INT32};
    const int32_t activation = ANEURALNETWORKS_FUSED_RELU;
    const uint32_t inputs[] = {0, 1, 2};
    const uint32_t sum = 3;
    const ANeuralNetworksOperandType *operands[] = {&vector, &vector, &scalar, &vector};
    int failed = 0;
    for (int i = 0; i < 4 && !failed; i++) {
        failed = ANeuralNetworksModel_addOperand(model, operands[i]);
    }
    return failed ||
           ANeuralNetworksModel_setOperandValue(model, 2, &activation, sizeof activation) ||
           ANeuralNetworksModel_addOperation(model, ANEURALNETWORKS_ADD, 3, inputs, 1, &sum) ||
           ANeuralNetworksModel_identifyInputsAndOutputs(model, 2, inputs, 1, &sum) ||
           ANeuralNetworksModel_finish(model);
}

int main(void) {
    const float a[] = {1, -5};
    const float b[] = {2, 3};
    float sum[2] = {0};
    ANeuralNetworksModel *model = NULL;
    ANeuralNetworksCompilation *compilation = NULL;
    ANeuralNetworksExecution *execution = NULL;
    const int failed = ANeuralNetworksModel_create(&model) || build(model) ||
                       ANeuralNetworksCompilation_create(model, &compilation) ||
                       ANeuralNetworksCompilation_finish(compilation) ||
                       ANeuralNetworksExecution_create(compilation, &execution) ||
                       ANeuralNetworksExecution_setInput(execution, 0, NULL, a, sizeof a) ||
                       ANeuralNetworksExecution_setInput(execution, 1, NULL, b, sizeof b) ||
                       ANeuralNetworksExecution_setOutput(execution, 0, NULL, sum, sizeof sum) ||
                       ANeuralNetworksExecution_compute(execution);
    if (failed) {
        (void)fputs("a call failed; set ULNA_NNAPI_LOG to see why\n", stderr);
    } else {
        printf("relu(a + b) = (%g, %g)\n", sum[0], sum[1]);
    }
    ANeuralNetworksExecution_free(execution);
    ANeuralNetworksCompilation_free(compilation);
    ANeuralNetworksModel_free(model);
    return failed;
}
