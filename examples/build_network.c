// Builds a network in code, relu(weights * x + bias), then runs it and says where each layer ran.
#include <ulna/ulna.h>

// No call here needs a check: the first error sticks to the network, and optimising reports it.
static void add_layers(ulna_network *network) {
    static const float weight_values[2][3] = {{1, 2, 3}, {-1, -2, -3}};
    static const float bias_values[2] = {0.5F, 1};
    const ulna_tensor_info x_info = {.type = ULNA_FLOAT32, .shape = ULNA_SHAPE(ULNA_UNKNOWN, 3)};
    const ulna_tensor_info weights_info = {.type = ULNA_FLOAT32, .shape = ULNA_SHAPE(2, 3)};
    const ulna_tensor_info bias_info = {.type = ULNA_FLOAT32, .shape = ULNA_SHAPE(2)};

    const ulna_tensor *x = ulna_add_input(network, ULNA_AUTO_ID, "x", &x_info);
    const ulna_tensor *weights =
        ulna_add_constant(network, "weights", &weights_info, weight_values, sizeof weight_values);
    const ulna_tensor *bias =
        ulna_add_constant(network, "bias", &bias_info, bias_values, sizeof bias_values);
    const ulna_tensor *sums = ulna_add_fully_connected(network, "dense", x, weights, bias);
    const ulna_tensor *y =
        ulna_add_unary(network, "relu", sums, &(ulna_unary_desc){.function = ULNA_RELU});
    ulna_add_output(network, ULNA_AUTO_ID, "y", y);
}

// The network left the number of rows open, so each run gives its own.
static ulna_status run(ulna_session *session, ulna_error *error) {
    const float rows[2][3] = {{1, 1, 1}, {-1, 0, -1}};
    const ulna_shape shape = ULNA_SHAPE(2, 3);
    ULNA_TRY(ulna_session_set_input(session, 0, rows, sizeof rows, &shape, error));
    ULNA_TRY(ulna_session_run(session, error));
    const float *y = ulna_session_output(session, 0)->data;
    printf("y = (%g, %g), (%g, %g)\n", y[0], y[1], y[2], y[3]);
    return ULNA_OK;
}

static void print_placements(const ulna_report *report) {
    for (size_t i = 0; i < report->placement_count; i++) {
        const ulna_placement *placement = report->placements[i];
        printf("%s ran on %s as %s\n", placement->layer->name, placement->backend,
               placement->kernel);
    }
}

int main(void) {
    ulna_runtime *runtime = NULL;
    ulna_network *network = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;

    bool failed = ulna_runtime_create(NULL, &runtime, &error) ||
                  ulna_network_create(runtime, NULL, &network, &error);
    if (!failed) {
        add_layers(network);
        failed = ulna_optimize(network, NULL, &model, &error) ||
                 ulna_session_create(model, &session, &error) || run(session, &error);
    }
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    } else {
        print_placements(ulna_model_report(model));
    }

    ulna_session_free(session);
    ulna_model_free(model);
    ulna_network_free(network);
    ulna_runtime_free(runtime);
    return failed;
}
