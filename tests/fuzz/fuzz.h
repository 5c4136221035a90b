/* What the fuzz targets share. A target takes any bytes, and aborts if the product breaks a promise on them. The
 * layout of its input is in its file, and seeds.py writes examples. */
#ifndef TENON_TESTS_FUZZ_H
#define TENON_TESTS_FUZZ_H

#include <stdbool.h>
#include <stdlib.h>
#include <tenon/tenon.h>

/* What is left of the input. */
typedef struct input {
    const char *data;
    size_t length;
} input;

void fuzz_gguf(input given);
void fuzz_safetensors(input given);
void fuzz_vocabulary(input given);
void fuzz_text(input given);
void fuzz_jinja(input given);
void fuzz_chat(input given);
void fuzz_replies(input given);
void fuzz_gbnf(input given);
void fuzz_schema(input given);
void fuzz_state(input given);
void fuzz_requests(input given);

/* targets.c: libFuzzer's entries. The first reads --target=NAME and --fixtures=FOLDER. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
bool target_reads_json(void);

/* checks.c */

_Noreturn void broken(const char *file, int line, const char *promise, const char *detail);
#define REQUIRE(condition) ((condition) ? (void)0 : broken(__FILE__, __LINE__, #condition, ""))
/* For a call that takes `&said`, and must succeed. */
#define MUST(call) ((call) == TN_OK ? (void)0 : broken(__FILE__, __LINE__, #call, said.message))
/* For one that may refuse the input, with a message. Gives whether it succeeded. */
#define TAKES(call) (said.message[0] = '\0', check_outcome((call), __FILE__, __LINE__))
bool check_outcome(tn_status status, const char *file, int line);
extern tn_error said;

bool is_utf8(const char *text, size_t length);
bool is_json(const char *text, size_t length);

/* input.c */

/* 0 at the end of the input. */
uint8_t take_byte(input *from);
/* What comes before the next NUL, or all. The NUL is dropped. */
input take_part(input *from);
/* A copy with nothing after it, so that a sanitizer sees a read past its end. The caller frees it. */
char *copy_of(input part);
uint64_t seed_of(input given);
uint32_t next_random(uint64_t *state);

/* fixtures.c. A path lasts until the next is asked for. */

void set_fixtures(const char *folder);
TN_PRINTF(1) const char *fixture_path(const char *format, ...);
/* How many files are named KIND-0, KIND-1... */
uint32_t count_fixtures(const char *kind);
/* The caller frees `data`. */
input read_file(const char *path);
tn_tokenizer *open_tokenizer(const char *path);
/* These two are made once, and kept. The registry's one device is the reference. */
const tn_tokenizer *usual_tokenizer(void);
const tn_registry *usual_registry(void);

/* files.c */

/* Writes the files that the input describes into an empty folder, and gives its path. */
const char *write_files(input given);

/* walk.c */

/* Makes a random reply that the grammar allows. If it `gives_json`, one that ends must be that. */
void walk_grammar(const tn_grammar *grammar, uint64_t seed, bool gives_json);

#endif
