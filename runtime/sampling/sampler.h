/* What the rest of the runtime may ask a sampler. */
#ifndef TENON_SAMPLING_SAMPLER_H
#define TENON_SAMPLING_SAMPLER_H

#include <tenon/sampler.h>

uint32_t tn__sampler_vocabulary_size(const tn_sampler *sampler);

#endif
