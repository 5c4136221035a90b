/* All of Tenon's runtime. Link with -ltenon -ltenon-core. */
#ifndef TENON_TENON_H
#define TENON_TENON_H

#include <tenon/chat.h>
#include <tenon/context.h>
#include <tenon/embedding.h>
#include <tenon/engine.h>
#include <tenon/grammar.h>
#include <tenon/hub.h>
#include <tenon/model.h>
#include <tenon/sampler.h>
#include <tenon/sequence.h>
#include <tenon/tokenizer.h>

#endif
