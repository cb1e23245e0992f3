// Says how close in meaning each sentence is to the first, by all-MiniLM-L6-v2's embeddings.
// One session runs them all, each at its own length.
//
//     hf download Xenova/all-MiniLM-L6-v2 onnx/model.onnx vocab.txt --local-dir minilm
//     similar_sentences minilm/onnx/model.onnx minilm/vocab.txt "A dog runs." "A puppy plays."
#include <ctype.h>
#include <math.h>
#include <search.h>
#include <string.h>
#include <ulna/ulna.h>

enum { MOST_PIECES = 30522, LONGEST_WORD = 100, MOST_TOKENS = 256, WIDTH = 384 };
enum { UNKNOWN = 100, START = 101, END = 102 }; // BERT's special tokens

static char pieces[MOST_PIECES][LONGEST_WORD];

// A token is the number of its piece's line.
static ulna_status read_vocabulary(const char *path, ulna_error *error) {
    FILE *file = fopen(path, "r");
    if (!file) {
        return ULNA_FAIL(error, ULNA_IO_ERROR, "cannot open '%s'", path);
    }
    size_t count = 0;
    const bool has_table = hcreate(2 * (size_t)MOST_PIECES);
    for (; has_table && count < MOST_PIECES && fgets(pieces[count], LONGEST_WORD, file); count++) {
        pieces[count][strcspn(pieces[count], "\r\n")] = '\0';
        hsearch((ENTRY){pieces[count], NULL}, ENTER);
    }
    fclose(file);
    return count == MOST_PIECES
               ? ULNA_OK
               : ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "'%s' is not MiniLM's vocabulary", path);
}

typedef struct tokens {
    int64_t ids[MOST_TOKENS + LONGEST_WORD + 1];
    size_t count;
} tokens;

// Takes the longest known piece again and again. Those within a word start with "##".
static void add_word(tokens *list, const char *word, size_t length) {
    const size_t first = list->count;
    for (size_t start = 0, end = length; start < length;) {
        if (end == start || length > LONGEST_WORD) {
            list->count = first;
            list->ids[list->count++] = UNKNOWN;
            return;
        }
        char piece[LONGEST_WORD + 3];
        snprintf(piece, sizeof piece, "%s%.*s", start ? "##" : "", (int)(end - start),
                 word + start);
        const ENTRY *found = hsearch((ENTRY){piece, NULL}, FIND);
        if (found) {
            list->ids[list->count++] = (found->key - pieces[0]) / LONGEST_WORD;
            start = end;
        }
        end = found ? length : end - 1;
    }
}

// Lower-cases `text`. A word is a run of letters and digits, or one mark of punctuation.
static ulna_status tokenize(char *text, tokens *list, ulna_error *error) {
    *list = (tokens){{START}, 1};
    for (char *c = text; *c; c++) {
        if ((unsigned char)*c > 127) {
            return ULNA_FAIL(error, ULNA_UNSUPPORTED, "this example splits only ASCII text");
        }
        *c = (char)tolower(*c);
    }
    while (*text && list->count < MOST_TOKENS) {
        const size_t letters = strspn(text, "abcdefghijklmnopqrstuvwxyz0123456789");
        add_word(list, text, ispunct(*text) ? 1 : letters);
        text += letters ? letters : 1;
    }
    list->ids[list->count++] = END;
    return list->count <= MOST_TOKENS ? ULNA_OK
                                      : ULNA_FAIL(error, ULNA_LIMIT_EXCEEDED,
                                                  "a sentence has over %d tokens", MOST_TOKENS);
}

// The sum of the tokens' vectors, scaled to length 1.
static ulna_status embed(ulna_session *session, char *text, float embedding[WIDTH],
                         ulna_error *error) {
    tokens list;
    ULNA_TRY(tokenize(text, &list, error));
    const int64_t zeros[MOST_TOKENS] = {0};
    int64_t ones[MOST_TOKENS];
    for (size_t i = 0; i < MOST_TOKENS; i++) {
        ones[i] = 1;
    }
    const int64_t *inputs[] = {list.ids, ones, zeros}; // the tokens, their mask and their types
    const ulna_shape shape = ULNA_SHAPE(1, (int64_t)list.count);
    for (size_t i = 0; i < 3; i++) {
        ULNA_TRY(ulna_session_set_input(session, i, inputs[i], list.count * sizeof(int64_t), &shape,
                                        error));
    }
    ULNA_TRY(ulna_session_run(session, error));

    const ulna_tensor *vectors = ulna_session_output(session, 0);
    if (vectors->type != ULNA_FLOAT32 || ulna_tensor_count(vectors) != list.count * WIDTH) {
        return ULNA_FAIL(error, ULNA_INVALID_ARGUMENT, "the model is not all-MiniLM-L6-v2");
    }
    float squares = 0;
    for (size_t i = 0; i < WIDTH; i++) {
        embedding[i] = 0;
        for (size_t token = 0; token < list.count; token++) {
            embedding[i] += ((const float *)vectors->data)[(token * WIDTH) + i];
        }
        squares += embedding[i] * embedding[i];
    }
    for (size_t i = 0; i < WIDTH; i++) {
        embedding[i] /= sqrtf(squares);
    }
    return ULNA_OK;
}

static ulna_status compare(ulna_session *session, char **sentences, ulna_error *error) {
    float first[WIDTH];
    ULNA_TRY(embed(session, sentences[0], first, error));
    for (char **sentence = sentences + 1; *sentence; sentence++) {
        float other[WIDTH];
        ULNA_TRY(embed(session, *sentence, other, error));
        float cosine = 0;
        for (size_t i = 0; i < WIDTH; i++) {
            cosine += first[i] * other[i];
        }
        printf("%6.3f  %s\n", cosine, *sentence);
    }
    return ULNA_OK;
}

int main(int argc, char **argv) {
    if (argc < 5) {
        fprintf(stderr, "usage: similar_sentences MODEL VOCABULARY SENTENCE SENTENCE...\n");
        return 2;
    }
    ulna_runtime *runtime = NULL;
    ulna_model *model = NULL;
    ulna_session *session = NULL;
    ulna_error error;

    const bool failed =
        read_vocabulary(argv[2], &error) || ulna_runtime_create(NULL, &runtime, &error) ||
        ulna_model_load(runtime, argv[1], NULL, &model, &error) ||
        ulna_session_create(model, &session, &error) || compare(session, argv + 3, &error);
    if (failed) {
        fprintf(stderr, "%s\n", error.message);
    }

    ulna_session_free(session);
    ulna_model_free(model);
    ulna_runtime_free(runtime);
    return failed;
}
