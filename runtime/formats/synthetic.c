/* Describes a model of a well-known shape as a GGUF header, which the ordinary reader then opens. */
#include <stdlib.h>
#include <strings.h>

#include "formats/gguf_writer.h"
#include "formats/loading.h"
#include "formats/mixes.h"
#include "formats/random_weights.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

typedef struct model_shape {
    const char *name;
    const char *aliases[2];
    const char *family;
    uint32_t layer_count, width, hidden_width, head_count, kv_head_count, vocabulary_size, context_length;
    float rope_base;
    bool tied_embeddings, rope_factors;
    uint32_t expert_count, experts_used;
    uint32_t state_size, step_count; /* of a scan, which is twice as wide as the model */
} model_shape;

/* clang-format off */
static const model_shape shapes[] = {
    {"llama-3.2-1b", {"1b", "llama3.2-1b"}, "llama", 16, 2048, 8192, 32, 8, 128256, 131072, 500000,
     .tied_embeddings = true, .rope_factors = true},
    {"llama-2-7b", {"7b", "llama2-7b"}, "llama", 32, 4096, 11008, 32, 32, 32000, 4096, .rope_base = 10000},
    {"llama-3-8b", {"8b", "llama3-8b"}, "llama", 32, 4096, 14336, 32, 8, 128256, 8192, .rope_base = 500000},
    {"granite-3.1-1b-a400m", {"moe"}, "granitemoe", 24, 1024, 512, 16, 8, 49155, 131072, 1500000,
     .tied_embeddings = true, .expert_count = 32, .experts_used = 8},
    {"mamba-370m", {"mamba"}, "mamba", 48, 1024, .vocabulary_size = 50280, .context_length = 1 << 20,
     .tied_embeddings = true, .state_size = 16, .step_count = 64},
    {"mamba2-370m", {"mamba2"}, "mamba2", 48, 1024, .vocabulary_size = 50288, .context_length = 1 << 20,
     .tied_embeddings = true, .state_size = 128, .step_count = 32},
    {"tiny", {NULL}, "llama", 8, 256, 512, 4, 2, 512, 2048, .rope_base = 10000},
};
/* clang-format on */

enum { TAPS = 4 };

static bool is_called(const char *name, const char *wanted) {
    return name && strcasecmp(name, wanted) == 0;
}

static tn_status find_shape(const char *name, const model_shape **shape, tn_error *error) {
    tn_error known = {""};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        *shape = &shapes[i];
        if (is_called(shapes[i].name, name) || is_called(shapes[i].aliases[0], name) ||
            is_called(shapes[i].aliases[1], name))
            return TN_OK;
        tn_error_append(&known, ", ", shapes[i].name);
    }
    return TN_FAIL(error, TN_ERROR_INVALID, "unknown shape \"%s\"; choose from %s", name, known.message);
}

static void put_sizes(tn__gguf_writer *writer, const model_shape *shape, const tn__mix *mix) {
    tn__gguf_put_string(writer, "general.architecture", shape->family);
    tn__gguf_put_string(writer, "general.name", shape->name);
    tn__gguf_put_string(writer, "general.description", "Random weights, for measuring speed");
    tn__gguf_put_u32(writer, "general.file_type", mix->file_type);
    tn__gguf_put_u32(writer, "general.quantization_version", 2);
    writer->family = shape->family;
    tn__gguf_put_u32(writer, "block_count", shape->layer_count);
    tn__gguf_put_u32(writer, "context_length", shape->context_length);
    tn__gguf_put_u32(writer, "embedding_length", shape->width);
    tn__gguf_put_u32(writer, "feed_forward_length", shape->hidden_width);
    tn__gguf_put_u32(writer, "vocab_size", shape->vocabulary_size);
    tn__gguf_put_u32(writer, "attention.head_count", shape->head_count);
    tn__gguf_put_f32(writer, "attention.layer_norm_rms_epsilon", 1e-5f);
    if (shape->head_count) {
        tn__gguf_put_u32(writer, "attention.head_count_kv", shape->kv_head_count);
        tn__gguf_put_u32(writer, "rope.dimension_count", shape->width / shape->head_count);
        tn__gguf_put_f32(writer, "rope.freq_base", shape->rope_base);
    } else {
        tn__gguf_put_u32(writer, "ssm.conv_kernel", TAPS);
        tn__gguf_put_u32(writer, "ssm.inner_size", 2 * shape->width);
        tn__gguf_put_u32(writer, "ssm.state_size", shape->state_size);
        tn__gguf_put_u32(writer, "ssm.time_step_rank", shape->step_count);
    }
    if (is_called(shape->family, "mamba2"))
        tn__gguf_put_u32(writer, "ssm.group_count", 1);
    if (shape->expert_count) {
        tn__gguf_put_u32(writer, "expert_count", shape->expert_count);
        tn__gguf_put_u32(writer, "expert_used_count", shape->experts_used);
        tn__gguf_put_f32(writer, "embedding_scale", 12);
        tn__gguf_put_f32(writer, "residual_scale", 0.22f);
        tn__gguf_put_f32(writer, "attention.scale", 0.015625f);
        tn__gguf_put_f32(writer, "logit_scale", 6);
    }
    writer->family = NULL;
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

typedef struct planned {
    tn__tensor tensor;
    tn__random_kind kind;
} planned;

typedef struct plan {
    planned *tensors;
    uint32_t count;
    char prefix[24]; /* of the next tensors' names */
    bool failed;
} plan;

enum { TENSORS_IN_A_LAYER = 10, TENSORS_OUTSIDE_LAYERS = 4 };

/* Dimensions of 0 are left out. */
static void add(plan *out, const char *name, tn__random_kind kind, uint64_t count, uint64_t rows, uint64_t width) {
    char full[64];
    snprintf(full, sizeof full, "%s%s", out->prefix, name);
    tn__tensor tensor = {.name = strdup(full), .type = TN_TYPE_F32};
    const uint64_t dims[] = {count, rows, width};
    for (size_t i = 0; i < COUNT_OF(dims); i++)
        if (dims[i])
            tensor.dims[tensor.rank++] = dims[i];
    out->failed |= !tensor.name;
    out->tensors[out->count++] = (planned){tensor, kind};
}

static void add_gain(plan *out, const char *name, uint64_t length) {
    add(out, name, TN__NEAR_ONE, 0, 0, length);
}

static void add_matrix(plan *out, const char *name, uint64_t rows, uint64_t width) {
    add(out, name, TN__NEAR_ZERO, 0, rows, width);
}

static void add_attending_layer(plan *out, const model_shape *shape) {
    uint32_t width = shape->width, hidden = shape->hidden_width, experts = shape->expert_count;
    uint32_t kv_width = width / shape->head_count * shape->kv_head_count;
    add_matrix(out, "attn_q.weight", width, width);
    add_matrix(out, "attn_k.weight", kv_width, width);
    add_matrix(out, "attn_v.weight", kv_width, width);
    add_matrix(out, "attn_output.weight", width, width);
    add_gain(out, "ffn_norm.weight", width);
    if (experts)
        add_matrix(out, "ffn_gate_inp.weight", experts, width);
    add(out, experts ? "ffn_gate_exps.weight" : "ffn_gate.weight", TN__NEAR_ZERO, experts, hidden, width);
    add(out, experts ? "ffn_up_exps.weight" : "ffn_up.weight", TN__NEAR_ZERO, experts, hidden, width);
    add(out, experts ? "ffn_down_exps.weight" : "ffn_down.weight", TN__NEAR_ZERO, experts, width, hidden);
}

static void add_scanning_layer(plan *out, const model_shape *shape) {
    bool second = is_called(shape->family, "mamba2");
    uint64_t inner = 2 * (uint64_t)shape->width, states = 2 * (uint64_t)shape->state_size;
    uint64_t steps = shape->step_count, heads = second ? steps : inner, channels = inner + (second ? states : 0);
    add_matrix(out, "ssm_in.weight", inner + channels + (second ? steps : 0), shape->width);
    add_matrix(out, "ssm_conv1d.weight", channels, TAPS);
    add_matrix(out, "ssm_conv1d.bias", 0, channels);
    add_matrix(out, "ssm_dt.bias", 0, heads);
    add(out, "ssm_a", TN__NEAR_MINUS_ONE, 0, heads, second ? 1 : shape->state_size);
    add(out, "ssm_d", TN__NEAR_ONE, 0, heads, second);
    add_matrix(out, "ssm_out.weight", shape->width, inner);
    if (second) {
        add(out, "ssm_norm.weight", TN__NEAR_ONE, 0, 1, inner);
    } else {
        add_matrix(out, "ssm_x.weight", steps + states, inner);
        add_matrix(out, "ssm_dt.weight", inner, steps);
    }
}

static void add_tensors(plan *out, const model_shape *shape) {
    add_matrix(out, "token_embd.weight", shape->vocabulary_size, shape->width);
    if (!shape->tied_embeddings)
        add_matrix(out, "output.weight", shape->vocabulary_size, shape->width);
    add_gain(out, "output_norm.weight", shape->width);
    if (shape->rope_factors)
        add_gain(out, "rope_freqs.weight", shape->width / shape->head_count / 2);
    for (uint32_t layer = 0; layer < shape->layer_count; layer++) {
        snprintf(out->prefix, sizeof out->prefix, "blk.%" PRIu32 ".", layer);
        add_gain(out, "attn_norm.weight", shape->width);
        (shape->head_count ? add_attending_layer : add_scanning_layer)(out, shape);
    }
}

static tn_status write_header(tn__file *file, const model_shape *shape, const tn__mix *mix, const plan *out,
                              tn_error *error) {
    tn__mix_subject subject = {shape->family,     shape->layer_count,   shape->expert_count,
                               shape->head_count, shape->kv_head_count, false};
    tn__apply_mix(mix, &subject, out->tensors, out->count, sizeof *out->tensors);
    tn__gguf_writer writer = {0};
    tn__random_layout *layout = file->generator;
    put_sizes(&writer, shape, mix);
    put_vocabulary(&writer, shape->vocabulary_size);
    for (planned *each = out->tensors; each < out->tensors + out->count; each++) {
        tn__gguf_put_tensor(&writer, &each->tensor);
        layout->tensors[layout->count++] =
            (tn__random_tensor){each->tensor.offset, each->tensor.bytes, each->tensor.type, each->kind};
    }
    return tn__gguf_finish(&writer, file, error);
}

/* What this allocates belongs to `file`, also on failure. */
static tn_status fill_file(tn__file *file, const model_shape *shape, const tn__mix *mix, tn_error *error) {
    char name[64];
    snprintf(name, sizeof name, "random %s %s", shape->name, mix->name);
    size_t most_tensors = shape->layer_count * TENSORS_IN_A_LAYER + TENSORS_OUTSIDE_LAYERS;
    *file = (tn__file){.descriptor = -1, .generate = tn__random_generate};
    file->path = strdup(name);
    file->generator = calloc(1, sizeof(tn__random_layout) + most_tensors * sizeof(tn__random_tensor));
    plan out = {.tensors = calloc(most_tensors, sizeof(planned))};
    out.failed = !file->path || !file->generator || !out.tensors;
    if (!out.failed)
        add_tensors(&out, shape);
    tn_status status = out.failed ? TN_FAIL_MEMORY(error) : write_header(file, shape, mix, &out, error);
    for (uint32_t i = 0; i < out.count; i++)
        free(out.tensors[i].tensor.name);
    free(out.tensors);
    return status;
}

tn_status tn_model_synthesize(const char *shape, const char *type, tn_model **model, tn_error *error) {
    if (model)
        *model = NULL;
    if (!shape || !type || !model)
        return TN_FAIL(error, TN_ERROR_INVALID, "tn_model_synthesize: the shape, type and result must not be NULL");
    const model_shape *sizes = NULL;
    const tn__mix *mix = NULL;
    TN_TRY(find_shape(shape, &sizes, error));
    TN_TRY(tn__find_mix(type, true, &mix, error));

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
