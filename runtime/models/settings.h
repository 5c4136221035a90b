/* A model's hyperparameters, from GGUF metadata or from config.json alike.
 *
 * A setting is asked for by its keys in both: the GGUF key without its family prefix, and the config.json key,
 * where a dot enters an object. Either may be NULL, or list several spellings between bars. The first failure
 * sticks, and later calls give harmless values. */
#ifndef TENON_MODELS_SETTINGS_H
#define TENON_MODELS_SETTINGS_H

#include "formats/model.h"

typedef struct tn__settings {
    const tn_model *model;
    tn_status status;
    tn_error *error;
} tn__settings;

#define TN__REQUIRED 0

/* A whole number from 1 to `most`. Never 0. */
uint32_t tn__count(tn__settings *settings, const char *gguf, const char *config, uint32_t absent, uint32_t most);

/* Finite, and not negative. */
double tn__real(tn__settings *settings, const char *gguf, const char *config, double absent);
bool tn__flag(tn__settings *settings, const char *gguf, const char *config, bool absent);

/* The index of the setting in `choices`, which ends with NULL, in any letter case. */
int tn__choice(tn__settings *settings, const char *gguf, const char *config, const char *const *choices,
               int absent);

bool tn__has(const tn__settings *settings, const char *gguf, const char *config);

/* Records a failure, headed by the model's path, unless there is one already. */
TN_PRINTF(3) void tn__refuse(tn__settings *settings, tn_status status, const char *format, ...);

#endif
