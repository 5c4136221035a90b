/* grammar-driver MODEL < jobs. Each line of input is a job in JSON, and each line of output its result.
 *
 *   grammar, flags       made first; gives "status" and "message", or else "warning"
 *   walks: [[id...]]     gives "walks": how many tokens of each were allowed, and "masks": the ids allowed there
 *   draws: N, most: M    gives "draws": N replies of up to M tokens, with `logits` and the sampler's settings
 *   banning: true        draws without the grammar, from logits in which all that it does not allow is banned
 */
#include <jansson.h>
#include <math.h>
#include <stdlib.h>
#include <tenon/sampler.h>

#include "grammar/guide.h"

static double setting(const json_t *job, const char *name) {
    return json_number_value(json_object_get(job, name));
}

/* A string stands for an id on which the mask and the answer for the token alone disagree. */
static json_t *allowed_ids(tn__guide *guide, uint32_t size) {
    const uint64_t *mask = tn__guide_mask(guide, true);
    json_t *ids = json_array();
    for (tn_token token = 0; token < (tn_token)size; token++) {
        bool allowed = mask[token / 64] >> token % 64 & 1;
        if (allowed != tn__guide_allows(guide, token) && tn__guide_status(guide, NULL) == TN_OK)
            json_array_append_new(ids, json_string("the mask is wrong"));
        else if (allowed)
            json_array_append_new(ids, json_integer(token));
    }
    return ids;
}

static tn_status walk(const tn_grammar *grammar, uint32_t size, const json_t *tokens, json_t *lengths,
                      json_t *masks, tn_error *error) {
    tn__guide *guide = tn__guide_create(grammar, size);
    if (!guide)
        return TN_FAIL_MEMORY(error);
    size_t at = 0;
    for (; at < json_array_size(tokens); at++) {
        tn_token token = (tn_token)json_integer_value(json_array_get(tokens, at));
        if (!tn__guide_allows(guide, token))
            break;
        tn__guide_advance(guide, token);
    }
    json_array_append_new(lengths, json_integer((json_int_t)at));
    if (masks)
        json_array_append_new(masks, allowed_ids(guide, size));
    tn_status status = tn__guide_status(guide, error);
    tn__guide_destroy(guide);
    return status;
}

static tn_status draw(const tn_tokenizer *tokenizer, const tn_grammar *grammar, const json_t *job, uint64_t seed,
                      json_t *reply, tn_error *error) {
    static float logits[1 << 16];
    const json_t *given = json_object_get(job, "logits");
    uint32_t size = (uint32_t)json_array_size(given);
    bool banning = json_is_true(json_object_get(job, "banning"));
    tn_sampler_options options = {.size = sizeof options,
                                  .seed = seed + (uint64_t)setting(job, "seed"),
                                  .temperature = (float)setting(job, "temperature"),
                                  .top_k = (uint32_t)setting(job, "top_k"),
                                  .top_p = (float)setting(job, "top_p"),
                                  .min_p = (float)setting(job, "min_p"),
                                  .presence_penalty = (float)setting(job, "presence"),
                                  .penalty_window = 8,
                                  .grammar = banning ? NULL : grammar};
    tn_sampler *sampler = NULL;
    tn__guide *guide = banning ? tn__guide_create(grammar, size) : NULL;
    tn_status status = tn_sampler_create(&options, size, &sampler, error);
    tn_token token = TN_NO_TOKEN;
    for (int step = 0; status == TN_OK && step < setting(job, "most") && !tn_token_is_end(tokenizer, token);
         step++) {
        for (uint32_t i = 0; (guide || !step) && i < size; i++)
            logits[i] = guide && !tn__guide_allows(guide, (tn_token)i)
                            ? -INFINITY
                            : (float)json_number_value(json_array_get(given, i));
        if ((status = tn_sampler_pick(sampler, logits, &token, error)) != TN_OK)
            break;
        json_array_append_new(reply, json_integer(token));
        tn_sampler_accept(sampler, token);
        if (guide)
            tn__guide_advance(guide, token);
    }
    tn__guide_destroy(guide);
    tn_sampler_destroy(sampler);
    return status;
}

static json_t *run_job(const tn_tokenizer *tokenizer, const json_t *job) {
    const json_t *source = json_object_get(job, "grammar"), *walks = json_object_get(job, "walks");
    json_t *lengths = json_array(), *masks = json_array(), *draws = json_array();
    tn_error error = {""};
    tn_grammar *grammar = NULL;
    tn_status status = tn_grammar_create(tokenizer, json_string_value(source), json_string_length(source),
                                         (uint32_t)setting(job, "flags"), &grammar, &error);
    for (size_t i = 0; status == TN_OK && i < json_array_size(walks); i++)
        status = walk(grammar, tn_tokenizer_size(tokenizer), json_array_get(walks, i), lengths,
                      json_object_get(job, "masks") ? masks : NULL, &error);
    for (int i = 0; status == TN_OK && i < setting(job, "draws"); i++) {
        json_array_append_new(draws, json_array());
        status = draw(tokenizer, grammar, job, (uint64_t)i, json_array_get(draws, (size_t)i), &error);
    }
    json_t *result = json_pack("{sissss?sososo}", "status", status, "message", error.message, "warning",
                               tn_grammar_warning(grammar), "walks", lengths, "masks", masks, "draws", draws);
    tn_grammar_destroy(grammar);
    return result;
}

int main(int argument_count, char **arguments) {
    tn_error error = {"name a model"};
    tn_model *model = NULL;
    tn_tokenizer *tokenizer = NULL;
    if (argument_count == 2 && tn_model_open(arguments[1], TN_MODEL_NO_WEIGHTS, &model, &error) == TN_OK)
        tn_tokenizer_create(model, &tokenizer, &error);
    tn_model_close(model);
    if (!tokenizer) {
        fprintf(stderr, "%s\n", error.message);
        return 1;
    }
    for (json_t *job; (job = json_loadf(stdin, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL)); json_decref(job)) {
        json_t *result = run_job(tokenizer, job);
        json_dumpf(result, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
        putchar('\n');
        json_decref(result);
    }
    tn_tokenizer_destroy(tokenizer);
    return 0;
}
