/* A model's hyperparameters, from GGUF metadata or from config.json alike.
 *
 * A setting is asked for by its keys in both: the GGUF key without its family prefix, and the config.json key,
 * where a dot enters an object. Either may be NULL, or list several spellings between bars. A spelling that ends in
 * [] means one item of a list. A multimodal model's text_config is searched before the rest of config.json. The
 * first failure sticks, and later calls give harmless values. */
#ifndef TENON_MODELS_SETTINGS_H
#define TENON_MODELS_SETTINGS_H

#include "formats/model.h"

/* What `transformers` assumes for a key that config.json leaves out. A key that is null stays absent. A GGUF's key
 * may be listed too, with its prefix. */
typedef struct tn__default {
    const char *key;
    double value;
} tn__default;

typedef struct tn__settings {
    const tn_model *model;
    const tn__default *defaults; /* ends with a NULL key; may be NULL */
    uint32_t item;               /* the index that [] stands for */
    tn_status status;
    tn_error *error;
} tn__settings;

#define TN__REQUIRED 0

/* A whole number from 1, or `least`, to `most`, after a failure too. `absent` is held to the same limit. */
uint32_t tn__count(tn__settings *settings, const char *gguf, const char *config, uint32_t absent, uint32_t most);
uint32_t tn__count_from(tn__settings *settings, const char *gguf, const char *config, uint32_t absent,
                        uint32_t least, uint32_t most);

/* Any number, infinite ones too. NaN if the setting is something else. */
double tn__number(const tn__settings *settings, const char *gguf, const char *config, double absent);

/* Finite, and not negative. */
double tn__real(tn__settings *settings, const char *gguf, const char *config, double absent);
bool tn__flag(tn__settings *settings, const char *gguf, const char *config, bool absent);

/* The index of the setting in `choices`, which ends with NULL, in any letter case. */
int tn__choice(tn__settings *settings, const char *gguf, const char *config, const char *const *choices,
               int absent);

bool tn__has(const tn__settings *settings, const char *gguf, const char *config);

/* NULL if config.json lacks the key, or has null there. */
const json_t *tn__json(const tn__settings *settings, const char *config);

/* 0 if the setting is no list. */
uint64_t tn__length(const tn__settings *settings, const char *gguf, const char *config);

/* Refuses the model if the setting is there and is not the number `only`. */
void tn__insist(tn__settings *settings, const char *gguf, const char *config, double only);

/* Records a failure, headed by the model's path, unless there is one already. */
TN_PRINTF(3) void tn__refuse(tn__settings *settings, tn_status status, const char *format, ...);

#endif
