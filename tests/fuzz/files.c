/* An input that stands for several files. Each is a line "@@ NAME SIZE", and its bytes up to the line end before
 * the next. Zeros fill it up to SIZE, so that weights take no room in the input. A .safetensors file that begins
 * with a brace is a header, which gets its length before it and SIZE zeros after it. */
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/text.h"
#include "fuzz.h"

#define MARK "\n@@ "
enum { MOST_ZEROS = 4 << 20 };

/* No other is written. */
static const char *const names[] = {"model.gguf",
                                    "model-00001-of-00002.gguf",
                                    "model-00002-of-00002.gguf",
                                    "config.json",
                                    "model.safetensors",
                                    "model.safetensors.index.json",
                                    "model-00001-of-00002.safetensors",
                                    "model-00002-of-00002.safetensors",
                                    "1_Pooling/config.json",
                                    "adapter.gguf",
                                    "adapter_config.json",
                                    "adapter_model.safetensors",
                                    "tokenizer.json",
                                    "tokenizer_config.json",
                                    "special_tokens_map.json",
                                    "generation_config.json",
                                    "chat_template.jinja",
                                    "chat_template.json"};
enum { NAME_COUNT = sizeof names / sizeof *names };

static char folder[PATH_MAX];
static int folder_descriptor;
static bool exists[NAME_COUNT];

static void make_folder(void) {
    snprintf(folder, sizeof folder, "%s", fixture_path("files-XXXXXX"));
    REQUIRE(mkdtemp(folder));
    folder_descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    REQUIRE(mkdirat(folder_descriptor, "1_Pooling", 0700) == 0);
}

static void write_file(const char *name, size_t size, input content) {
    int file = openat(folder_descriptor, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (tn__ends_with(name, ".safetensors") && content.length && *content.data == '{') {
        REQUIRE(write(file, &(uint64_t){content.length}, sizeof(uint64_t)) == sizeof(uint64_t));
        size += sizeof(uint64_t) + content.length;
    }
    REQUIRE(write(file, content.data, content.length) == (ssize_t)content.length);
    REQUIRE(size <= content.length || ftruncate(file, (off_t)size) == 0);
    close(file);
}

static void write_section(input section) {
    for (size_t i = 0; i < NAME_COUNT; i++) {
        size_t length = strlen(names[i]), size = 0;
        if (exists[i] || section.length <= length || memcmp(section.data, names[i], length) != 0 ||
            section.data[length] != ' ')
            continue;
        input content = {section.data + length + 1, section.length - length - 1};
        for (uint8_t digit; (digit = take_byte(&content)) >= '0' && digit <= '9';)
            size = (10 * size + digit - '0') % MOST_ZEROS;
        write_file(names[i], size, content);
        exists[i] = true;
    }
}

const char *write_files(input given) {
    if (!*folder)
        make_folder();
    for (size_t i = 0; i < NAME_COUNT; exists[i++] = false)
        REQUIRE(!exists[i] || unlinkat(folder_descriptor, names[i], 0) == 0);
    /* The first mark has no line end before it. */
    for (size_t at = strlen(MARK) - 1, length; at < given.length; at += length + strlen(MARK)) {
        const char *next = memmem(given.data + at, given.length - at, MARK, strlen(MARK));
        length = next ? (size_t)(next - given.data) - at : given.length - at;
        write_section((input){given.data + at, length});
    }
    return folder;
}

/* The linker sends the runtime's mappings through here, so that AddressSanitizer, if it is there, sees a read past
 * the end of a file but within its last page. */
void poison(const volatile void *start, size_t bytes) __asm__("__asan_poison_memory_region") __attribute__((weak));
void cure(const volatile void *start, size_t bytes) __asm__("__asan_unpoison_memory_region") __attribute__((weak));
void *real_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) __asm__("__real_mmap");
void *fenced_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) __asm__("__wrap_mmap");
int real_munmap(void *at, size_t bytes) __asm__("__real_munmap");
int fenced_munmap(void *at, size_t bytes) __asm__("__wrap_munmap");

static size_t slack_after(size_t bytes) {
    return -bytes % (size_t)sysconf(_SC_PAGESIZE);
}

void *fenced_mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
    char *mapped = real_mmap(at, bytes, protection, flags, file, offset);
    if (poison && mapped != MAP_FAILED)
        poison(mapped + bytes, slack_after(bytes));
    return mapped;
}

int fenced_munmap(void *at, size_t bytes) {
    if (cure)
        cure(at, bytes + slack_after(bytes));
    return real_munmap(at, bytes);
}
