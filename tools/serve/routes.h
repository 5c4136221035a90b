/* What serves each route. */
#ifndef TENON_SERVE_ROUTES_H
#define TENON_SERVE_ROUTES_H

#include "exchange.h"

/* openai.c */
void serve_chat(exchange *self);
void serve_completions(exchange *self);
void serve_template(exchange *self);

/* responses.c */
void serve_responses(exchange *self);

/* anthropic.c */
void serve_messages(exchange *self);
void serve_token_count(exchange *self);

/* llama.c */
void serve_completion(exchange *self);
void serve_tokenize(exchange *self);
void serve_detokenize(exchange *self);

/* embeddings.c */
void serve_openai_embeddings(exchange *self);
void serve_llama_embeddings(exchange *self);

/* slots.c */
void serve_slots(exchange *self);
void serve_slot_action(exchange *self);

/* status.c */
void serve_health(exchange *self);
void serve_models(exchange *self);
void serve_model(exchange *self);
void serve_props(exchange *self);
void serve_metrics(exchange *self);

/* page.c */
void serve_page(exchange *self);

#endif
