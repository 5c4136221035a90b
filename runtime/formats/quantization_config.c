/* What config.json says of how a folder's weights are quantised. The tensors themselves tell the rest. */
#include <strings.h>

#include "formats/loading.h"
#include "formats/scaled.h"
#include "formats/text.h"

const json_t *tn__quantization_config(const tn_model *model) {
    const json_t *places[] = {json_object_get(model->config, "quantization_config"),
                              json_object_get(json_object_get(model->config, "text_config"), "quantization_config"),
                              json_object_get(model->config, "compression_config")};
    for (size_t i = 0; i < sizeof places / sizeof(json_t *); i++)
        if (places[i] && !json_is_null(places[i]))
            return places[i];
    return NULL;
}

static const char *text_of(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

uint64_t tn__configured_block(const json_t *quantization, size_t axis) {
    json_int_t size = json_integer_value(json_array_get(json_object_get(quantization, "weight_block_size"), axis));
    json_t *groups = json_object_get(quantization, "config_groups");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *weights = json_object_get(json_object_iter_value(at), "weights");
        json_int_t own = json_integer_value(json_array_get(json_object_get(weights, "block_structure"), axis));
        size = own > size ? own : size;
    }
    return size > 0 && (uint64_t)size <= TN__MAX_ELEMENTS ? (uint64_t)size : 0;
}

/* What the config asks for that Tenon does not do, or NULL. */
static const char *foreign_feature(const json_t *quantization) {
    static const char *const methods[] = {"fp8",   "fbgemm_fp8", "compressed-tensors", "compressed_tensors",
                                          "mxfp4", "mxfp8",      "modelopt",           "modelopt_mixed"};
    const char *method = text_of(quantization, "quant_method"), *algorithm = text_of(quantization, "quant_algo");
    bool known = !*method && *algorithm;
    for (size_t i = 0; i < sizeof methods / sizeof *methods; i++)
        known |= strcasecmp(method, methods[i]) == 0;
    if (!known)
        return *method ? method : "a method with no name";
    if (strcasestr(algorithm, "AWQ") || strcasestr(algorithm, "INT") || strcasestr(algorithm, "SVD"))
        return algorithm;
    if (json_object_size(json_object_get(quantization, "transform_config")))
        return "transforms";
    const char *sparsity = text_of(json_object_get(quantization, "sparsity_config"), "format");
    if (*sparsity && strcasecmp(sparsity, "dense") != 0)
        return sparsity;
    json_t *groups = json_object_get(quantization, "config_groups");
    for (void *at = json_object_iter(groups); at; at = json_object_iter_next(groups, at)) {
        const json_t *weights = json_object_get(json_object_iter_value(at), "weights");
        if (json_is_object(weights) && strcasecmp(text_of(weights, "type"), "float") != 0)
            return "integer weights";
        if (json_is_false(json_object_get(weights, "symmetric")))
            return "zero points";
    }
    return NULL;
}

/* A factor that folding leaves. In a GGUF, Gemma 4's own are the NAME.scale of a router, which is longer, and that
 * of its experts' way down. */
static bool is_unapplied(const tn_model *model, const tn__tensor *tensor) {
    if (!model->gguf)
        return tn__ends_with(tensor->name, ".pre_quant_scale");
    if (!tn__ends_with(tensor->name, ".scale") || tensor->rank != 1 ||
        tn__ends_with(tensor->name, "ffn_down_exps.scale"))
        return false;
    char name[TN__MAX_NAME_BYTES + 8];
    snprintf(name, sizeof name, "%.*sweight", (int)(strlen(tensor->name) - strlen("scale")), tensor->name);
    const tn__tensor *weight = tn__model_find_tensor(model, name);
    return weight && weight->rank > 1 && tensor->dims[0] == (weight->rank == 3 ? weight->dims[0] : 1) &&
           weight->type != TN_TYPE_NVFP4 && weight->type != TN_TYPE_F8_E4M3;
}

tn_status tn__check_quantization(const tn_model *model, tn_error *error) {
    const json_t *quantization = tn__quantization_config(model);
    const char *feature = quantization ? foreign_feature(quantization) : NULL;
    if (feature) {
        char shown[64];
        snprintf(shown, sizeof shown, "%s", feature);
        tn__make_printable(shown);
        return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                       "%s: its quantization_config asks for %s, and Tenon reads only FP8, NVFP4 and MXFP4 "
                       "safetensors; use a GGUF of the model, or its unquantised weights",
                       model->path, shown);
    }
    for (uint64_t i = 0; i < model->tensor_count; i++)
        if (is_unapplied(model, &model->tensors[i]))
            return TN_FAIL(error, TN_ERROR_UNSUPPORTED,
                           "%s: tensor %s is a kind of scale that Tenon does not apply; use a file that was made "
                           "from the model's unquantised weights",
                           model->path, model->tensors[i].name);
    return TN_OK;
}
