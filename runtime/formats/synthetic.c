/* Describes a Llama of a well-known shape as a GGUF header, which the ordinary reader then opens. */
#include <stdlib.h>
#include <strings.h>

#include "formats/gguf_writer.h"
#include "formats/loading.h"
#include "formats/random_weights.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct model_shape {
    const char *name;
    const char *aliases[2];
    uint32_t layer_count, width, hidden_width, head_count, kv_head_count, vocabulary_size, context_length;
    float rope_base;
    bool tied_embeddings, rope_factors;
} model_shape;

static const model_shape shapes[] = {
    {"llama-3.2-1b", {"1b", "llama3.2-1b"}, 16, 2048, 8192, 32, 8, 128256, 131072, 500000, true, true},
    {"llama-2-7b", {"7b", "llama2-7b"}, 32, 4096, 11008, 32, 32, 32000, 4096, 10000, false, false},
    {"llama-3-8b", {"8b", "llama3-8b"}, 32, 4096, 14336, 32, 8, 128256, 8192, 500000, false, false},
    {"tiny", {NULL, NULL}, 8, 256, 512, 4, 2, 512, 2048, 10000, false, false},
};

/* Which layers get a finer type for attn_v and ffn_down in llama-quantize's files. */
typedef enum layer_rule {
    UNIFORM,
    FIRST_IN_Q5_K,  /* attn_v in four layers, ffn_down in an eighth of them */
    SPREAD_IN_Q6_K, /* the first and the last eighth, and every third layer between */
} layer_rule;

typedef struct type_mix {
    const char *name;
    const char *alias;
    uint32_t file_type; /* general.file_type */
    tn_type most, output;
    layer_rule rule;
} type_mix;

static const type_mix mixes[] = {
    {"F32", NULL, 0, TN_TYPE_F32, TN_TYPE_F32, UNIFORM},
    {"F16", NULL, 1, TN_TYPE_F16, TN_TYPE_F16, UNIFORM},
    {"BF16", NULL, 32, TN_TYPE_BF16, TN_TYPE_BF16, UNIFORM},
    {"Q8_0", NULL, 7, TN_TYPE_Q8_0, TN_TYPE_Q8_0, UNIFORM},
    {"Q4_0", NULL, 2, TN_TYPE_Q4_0, TN_TYPE_Q6_K, UNIFORM},
    {"Q4_1", NULL, 3, TN_TYPE_Q4_1, TN_TYPE_Q6_K, UNIFORM},
    {"Q5_0", NULL, 8, TN_TYPE_Q5_0, TN_TYPE_Q6_K, UNIFORM},
    {"Q5_1", NULL, 9, TN_TYPE_Q5_1, TN_TYPE_Q6_K, UNIFORM},
    {"Q4_K_S", NULL, 14, TN_TYPE_Q4_K, TN_TYPE_Q6_K, FIRST_IN_Q5_K},
    {"Q4_K_M", "Q4_K", 15, TN_TYPE_Q4_K, TN_TYPE_Q6_K, SPREAD_IN_Q6_K},
    {"Q5_K_S", NULL, 16, TN_TYPE_Q5_K, TN_TYPE_Q6_K, UNIFORM},
    {"Q5_K_M", "Q5_K", 17, TN_TYPE_Q5_K, TN_TYPE_Q6_K, SPREAD_IN_Q6_K},
    {"Q6_K", NULL, 18, TN_TYPE_Q6_K, TN_TYPE_Q6_K, UNIFORM},
    {"MXFP4", NULL, 38, TN_TYPE_MXFP4, TN_TYPE_Q8_0, UNIFORM},
};

static bool is_called(const char *name, const char *wanted) {
    return name && strcasecmp(name, wanted) == 0;
}

static void add_to_list(char *list, size_t size, const char *name) {
    size_t used = strlen(list);
    snprintf(list + used, size - used, "%s%s", used ? ", " : "", name);
}

static tn_status find_shape(const char *name, const model_shape **shape, tn_error *error) {
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        *shape = &shapes[i];
        if (is_called(shapes[i].name, name) || is_called(shapes[i].aliases[0], name) ||
            is_called(shapes[i].aliases[1], name))
            return TN_OK;
        add_to_list(known, sizeof known, shapes[i].name);
    }
    return TN_FAIL(error, TN_ERROR_INVALID, "unknown shape \"%s\"; choose from %s", name, known);
}

static tn_status find_mix(const char *name, const type_mix **mix, tn_error *error) {
    char known[256] = "";
    for (size_t i = 0; i < COUNT_OF(mixes); i++) {
        *mix = &mixes[i];
        if (is_called(mixes[i].name, name) || is_called(mixes[i].alias, name))
            return TN_OK;
        add_to_list(known, sizeof known, mixes[i].name);
    }
    return TN_FAIL(error, TN_ERROR_INVALID, "unknown type \"%s\"; choose from %s", name, known);
}

static void put_sizes(tn__gguf_writer *writer, const model_shape *shape, const type_mix *mix) {
    tn__gguf_put_string(writer, "general.architecture", "llama");
    tn__gguf_put_string(writer, "general.name", shape->name);
    tn__gguf_put_string(writer, "general.description", "Random weights, for measuring speed");
    tn__gguf_put_u32(writer, "general.file_type", mix->file_type);
    tn__gguf_put_u32(writer, "general.quantization_version", 2);
    tn__gguf_put_u32(writer, "llama.block_count", shape->layer_count);
    tn__gguf_put_u32(writer, "llama.context_length", shape->context_length);
    tn__gguf_put_u32(writer, "llama.embedding_length", shape->width);
    tn__gguf_put_u32(writer, "llama.feed_forward_length", shape->hidden_width);
    tn__gguf_put_u32(writer, "llama.vocab_size", shape->vocabulary_size);
    tn__gguf_put_u32(writer, "llama.attention.head_count", shape->head_count);
    tn__gguf_put_u32(writer, "llama.attention.head_count_kv", shape->kv_head_count);
    tn__gguf_put_f32(writer, "llama.attention.layer_norm_rms_epsilon", 1e-5f);
    tn__gguf_put_u32(writer, "llama.rope.dimension_count", shape->width / shape->head_count);
    tn__gguf_put_f32(writer, "llama.rope.freq_base", shape->rope_base);
}

/* The vocabulary: three special tokens, the 256 bytes, a space, then a, " a", b, " b", ..., aa, " aa", and so on.
 */
enum { UNKNOWN_TOKEN, BEGIN_TOKEN, END_TOKEN, FIRST_BYTE, SPACE_TOKEN = FIRST_BYTE + 256, FIRST_WORD };
#define SPACE_MARK "\xe2\x96\x81"

static tn__text spell_token(uint32_t token, char text[16]) {
    static const char *const special[] = {"<unk>", "<s>", "</s>"};
    if (token < FIRST_BYTE)
        return (tn__text){special[token], strlen(special[token])};
    if (token < SPACE_TOKEN)
        return (tn__text){text, (size_t)snprintf(text, 16, "<0x%02X>", token - FIRST_BYTE)};
    size_t length = (size_t)snprintf(text, 16, "%s", (token - SPACE_TOKEN) % 2 ? "" : SPACE_MARK);
    for (uint32_t word = (token - SPACE_TOKEN + 1) / 2; word > 0; word = (word - 1) / 26)
        text[length++] = (char)('a' + (word - 1) % 26);
    return (tn__text){text, length};
}

static int32_t token_type(uint32_t token) {
    enum { NORMAL = 1, UNKNOWN = 2, CONTROL = 3, BYTE = 6 };
    return token == UNKNOWN_TOKEN ? UNKNOWN : token < FIRST_BYTE ? CONTROL : token < SPACE_TOKEN ? BYTE : NORMAL;
}

static void put_vocabulary(tn__gguf_writer *writer, uint32_t size) {
    char text[16];
    tn__gguf_put_string(writer, "tokenizer.ggml.model", "llama");
    tn__gguf_put_string(writer, "tokenizer.ggml.pre", "default");
    tn__gguf_begin_array(writer, "tokenizer.ggml.tokens", TN__GGUF_STRING, size);
    for (uint32_t token = 0; token < size; token++)
        tn__gguf_put_string_item(writer, spell_token(token, text));
    tn__gguf_begin_array(writer, "tokenizer.ggml.scores", TN__GGUF_F32, size);
    for (uint32_t token = 0; token < size; token++)
        tn__gguf_put_number_item(writer, TN__GGUF_F32, &(float){token < FIRST_WORD ? 0 : -(float)token});
    tn__gguf_begin_array(writer, "tokenizer.ggml.token_type", TN__GGUF_I32, size);
    for (uint32_t token = 0; token < size; token++)
        tn__gguf_put_number_item(writer, TN__GGUF_I32, &(int32_t){token_type(token)});
    tn__gguf_put_u32(writer, "tokenizer.ggml.unknown_token_id", UNKNOWN_TOKEN);
    tn__gguf_put_u32(writer, "tokenizer.ggml.bos_token_id", BEGIN_TOKEN);
    tn__gguf_put_u32(writer, "tokenizer.ggml.eos_token_id", END_TOKEN);
    tn__gguf_put_bool(writer, "tokenizer.ggml.add_bos_token", true);
}

typedef struct builder {
    tn__gguf_writer writer;
    tn__random_layout *layout;
    char prefix[24]; /* of the next tensors' names */
} builder;

enum { TENSORS_IN_A_LAYER = 9, TENSORS_OUTSIDE_LAYERS = 4 };

static void put_tensor(builder *out, const char *stem, tn_type type, uint32_t rank, const uint64_t *dims) {
    char name[64];
    snprintf(name, sizeof name, "%s%s.weight", out->prefix, stem);
    out->layout->tensors[out->layout->count++] = (tn__random_tensor){
        .offset = tn__gguf_put_tensor(&out->writer, name, type, rank, dims),
        .bytes = tn_type_bytes(type, rank == 1 ? dims[0] : dims[0] * dims[1]),
        .type = type,
        .is_gain = rank == 1,
    };
}

static void put_gain(builder *out, const char *stem, uint64_t length) {
    put_tensor(out, stem, TN_TYPE_F32, 1, &length);
}

static void put_matrix(builder *out, const char *stem, tn_type type, uint64_t rows, uint64_t columns) {
    put_tensor(out, stem, type, 2, (uint64_t[]){rows, columns});
}

static tn_type sensitive_type(const type_mix *mix, uint32_t layer, uint32_t layer_count, uint32_t first_layers) {
    uint32_t eighth = layer_count / 8;
    if (mix->rule == FIRST_IN_Q5_K && layer < first_layers)
        return TN_TYPE_Q5_K;
    bool in_middle = layer >= eighth && layer < layer_count * 7 / 8;
    if (mix->rule == SPREAD_IN_Q6_K && (!in_middle || (layer - eighth + 1) % 3 == 0))
        return TN_TYPE_Q6_K;
    return mix->most;
}

static void put_tensors(builder *out, const model_shape *shape, const type_mix *mix) {
    uint32_t width = shape->width, layers = shape->layer_count, head_width = width / shape->head_count;
    uint32_t kv_width = head_width * shape->kv_head_count;
    put_matrix(out, "token_embd", shape->tied_embeddings ? mix->output : mix->most, shape->vocabulary_size, width);
    if (!shape->tied_embeddings)
        put_matrix(out, "output", mix->output, shape->vocabulary_size, width);
    put_gain(out, "output_norm", width);
    if (shape->rope_factors)
        put_gain(out, "rope_freqs", head_width / 2);
    for (uint32_t layer = 0; layer < layers; layer++) {
        snprintf(out->prefix, sizeof out->prefix, "blk.%" PRIu32 ".", layer);
        put_gain(out, "attn_norm", width);
        put_matrix(out, "attn_q", mix->most, width, width);
        put_matrix(out, "attn_k", mix->most, kv_width, width);
        put_matrix(out, "attn_v", sensitive_type(mix, layer, layers, 4), kv_width, width);
        put_matrix(out, "attn_output", mix->most, width, width);
        put_gain(out, "ffn_norm", width);
        put_matrix(out, "ffn_gate", mix->most, shape->hidden_width, width);
        put_matrix(out, "ffn_up", mix->most, shape->hidden_width, width);
        put_matrix(out, "ffn_down", sensitive_type(mix, layer, layers, layers / 8), width, shape->hidden_width);
    }
}

/* What this allocates belongs to `file`, also on failure. */
static tn_status fill_file(tn__file *file, const model_shape *shape, const type_mix *mix, tn_error *error) {
    char name[64];
    snprintf(name, sizeof name, "random %s %s", shape->name, mix->name);
    size_t most_tensors = shape->layer_count * TENSORS_IN_A_LAYER + TENSORS_OUTSIDE_LAYERS;
    *file = (tn__file){.descriptor = -1, .generate = tn__random_generate};
    file->path = strdup(name);
    file->generator = calloc(1, sizeof(tn__random_layout) + most_tensors * sizeof(tn__random_tensor));
    if (!file->path || !file->generator)
        return TN_FAIL_MEMORY(error);

    builder out = {.layout = file->generator};
    put_sizes(&out.writer, shape, mix);
    put_vocabulary(&out.writer, shape->vocabulary_size);
    put_tensors(&out, shape, mix);
    tn__buffer header;
    TN_TRY(tn__gguf_finish(&out.writer, &header, error));
    file->data = (const uint8_t *)header.data;
    file->mapped_bytes = header.length;
    file->size = header.length + out.writer.data_bytes;
    return TN_OK;
}

tn_status tn_model_synthesize(const char *shape, const char *type, tn_model **model, tn_error *error) {
    if (model)
        *model = NULL;
    if (!shape || !type || !model)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_synthesize: the shape, type and result must not be NULL");
    const model_shape *sizes = NULL;
    const type_mix *mix = NULL;
    TN_TRY(find_shape(shape, &sizes, error));
    TN_TRY(find_mix(type, &mix, error));

    tn_model *made = calloc(1, sizeof *made);
    tn__file *file = made ? malloc(sizeof *file) : NULL;
    tn_status status = file ? fill_file(file, sizes, mix, error) : TN_FAIL_MEMORY(error);
    if (status == TN_OK)
        status = tn__load_gguf(made, file, 0, error);
    else
        tn__file_close(file);
    if (status == TN_OK)
        *model = made;
    else
        tn_model_close(made);
    return status;
}
