// A camera loop: NV12 frames from standard input go as they are to an SSD detector, whose boxes
// come back in the frame's pixels.
//
//     ffmpeg -i /dev/video0 -s 1280x720 -pix_fmt nv12 -f rawvideo - | camera ssd.tflite
//
// With V4L2 or libcamera, register each dma-buf once with ulna_buffer_from_fd(), and bind the one
// that is ready with ulna_session_bind_input_buffer().
#include <ulna/ulna.h>

enum { WIDTH = 1280, HEIGHT = 720 };
enum { BOXES, CLASSES, SCORES, COUNT, OUTPUTS }; // of TFLite's detection post-processing

static ulna_status load(ulna_runtime *runtime, const char *path, ulna_model **model,
                        ulna_error *error) {
    const ulna_frame_options frame = {WIDTH, HEIGHT, ULNA_PIXELS_NV12, ULNA_FIT_LETTERBOX};
    ulna_network *network = NULL;
    ULNA_TRY(ulna_network_read_file(runtime, path, NULL, &network, error));
    ulna_status status = ulna_add_preprocessing(network, 0, &frame, error);
    status = status ? status : ulna_optimize(network, NULL, model, error);
    ulna_network_free(network);
    return status;
}

static ulna_status print_objects(const ulna_session *session, const ulna_frame_info *frame,
                                 ulna_error *error) {
    const ulna_tensor *found[OUTPUTS];
    for (size_t i = 0; i < OUTPUTS; i++) {
        found[i] = ulna_session_output(session, i);
        if (!found[i] || found[i]->type != ULNA_FLOAT32) {
            return ULNA_FAIL(error, ULNA_INVALID_MODEL, "the model is not an SSD detector");
        }
    }
    const float *classes = found[CLASSES]->data;
    const float *scores = found[SCORES]->data;
    for (size_t i = 0; i < ulna_tensor_count(found[SCORES]) && scores[i] > 0.5F; i++) {
        const float *box = (const float *)found[BOXES]->data + (4 * i);
        float top = box[0];
        float left = box[1];
        float bottom = box[2];
        float right = box[3];
        ulna_point_to_frame(frame, &left, &top);
        ulna_point_to_frame(frame, &right, &bottom);
        printf(" class %.0f %.2f from (%.0f, %.0f) to (%.0f, %.0f);", classes[i], scores[i], left,
               top, right, bottom);
    }
    return ULNA_OK;
}

static ulna_status watch(const ulna_model *model, ulna_session *session, ulna_error *error) {
    static uint8_t pixels[WIDTH * HEIGHT * 3 / 2];
    ulna_frame_info frame;
    ulna_model_frame(model, 0, &frame);
    ULNA_TRY(ulna_session_bind_input(session, 0, pixels, sizeof pixels, NULL, error));
    for (size_t number = 0; fread(pixels, sizeof pixels, 1, stdin) == 1; number++) {
        ULNA_TRY(ulna_session_run(session, error));
        printf("frame %zu:", number);
        ULNA_TRY(print_objects(session, &frame, error));
        puts("");
    }
    return ULNA_OK;
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fputs("usage: camera MODEL < FRAMES\n", stderr);
        return 2;
    }
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;
    const bool failed =
        ulna_runtime_create(NULL, &runtime, &error) || load(runtime, argv[1], &model, &error) ||
        ulna_session_create(model, &session, &error) || watch(model, session, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    }
    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
