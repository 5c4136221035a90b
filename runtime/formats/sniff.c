#include "formats/sniff.h"

#include <stdbool.h>
#include <strings.h>

enum {
    LONGEST_REPLY = 4096, /* a longer text is hardly a server's refusal */
    LONGEST_QUOTE = 120,
};

#define CONVERT_CHECKPOINT "download the model's safetensors or GGUF files, or save it again with transformers"

static const struct signature {
    const char *magic;
    const char *story;
} signatures[] = {
    {"PK\x03\x04", "is a zip archive or PyTorch checkpoint, which Tenon does not read; " CONVERT_CHECKPOINT},
    {"\x80\x02", "is a pickled PyTorch checkpoint, which Tenon does not read; " CONVERT_CHECKPOINT},
    {"\x80\x03", "is a pickled PyTorch checkpoint, which Tenon does not read; " CONVERT_CHECKPOINT},
    {"\x80\x04", "is a pickled PyTorch checkpoint, which Tenon does not read; " CONVERT_CHECKPOINT},
    {"\x80\x05", "is a pickled PyTorch checkpoint, which Tenon does not read; " CONVERT_CHECKPOINT},
    {"\x1f\x8b", "is compressed with gzip; unpack it first"},
    {"lmgg", "is in the GGML format, which came before GGUF; download a GGUF of this model"},
    {"fmgg", "is in the GGML format, which came before GGUF; download a GGUF of this model"},
    {"tjgg", "is in the GGML format, which came before GGUF; download a GGUF of this model"},
};

/* Where the text starts, after a byte-order mark and blank space. */
static uint64_t text_start(const tn__file *file) {
    uint64_t at = file->size >= 3 && memcmp(file->data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    while (at < file->size && at < LONGEST_REPLY && file->data[at] && strchr(" \t\r\n", file->data[at]))
        at++;
    return at;
}

static bool text_starts_with(const tn__file *file, const char *prefix) {
    uint64_t start = text_start(file);
    size_t length = strlen(prefix);
    return file->size - start >= length && strncasecmp((const char *)file->data + start, prefix, length) == 0;
}

tn_status tn__sniff_failed_download(const tn__file *file, tn_error *error) {
    static const char *const page_starts[] = {"<!doctype", "<html", "<head>", "<body>", "<?xml"};
    if (file->size == 0)
        return TN_FAIL(error, TN_ERROR_FORMAT, "%s: the file is empty; download it again", file->path);
    if (text_starts_with(file, "version https://git-lfs"))
        return TN_FAIL(error, TN_ERROR_FORMAT,
                       "%s: is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
                       file->path);
    for (size_t i = 0; i < sizeof page_starts / sizeof *page_starts; i++)
        if (text_starts_with(file, page_starts[i]))
            return TN_FAIL(error, TN_ERROR_FORMAT,
                           "%s: is an HTML or XML page that a server sent in place of the file; check the address "
                           "and your access to it, and download it again",
                           file->path);
    return TN_OK;
}

/* Copies the start of a short text file as one line. False if the file is long, blank or binary. */
static bool quote_reply(const tn__file *file, char quote[LONGEST_QUOTE + 1]) {
    if (file->size > LONGEST_REPLY)
        return false;
    size_t length = 0;
    for (uint64_t at = text_start(file); at < file->size && length < LONGEST_QUOTE; at++) {
        uint8_t byte = file->data[at];
        if (byte > '~' || (byte < ' ' && byte != '\n' && byte != '\r' && byte != '\t'))
            return false;
        quote[length++] = (char)(byte < ' ' ? ' ' : byte);
    }
    while (length && quote[length - 1] == ' ')
        length--;
    quote[length] = '\0';
    return length > 0;
}

void tn__sniff_explain(const tn__file *file, const char *expected, tn_error *error) {
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        size_t length = strlen(signatures[i].magic);
        if (file->size >= length && memcmp(file->data, signatures[i].magic, length) == 0) {
            tn_error_set(error, "%s: %s", file->path, signatures[i].story);
            return;
        }
    }
    char quote[LONGEST_QUOTE + 1];
    if (!quote_reply(file, quote))
        tn_error_set(error, "%s: is not %s; check the path, or download it again", file->path, expected);
    else if (quote[0] == '{' && strcasestr(quote, "error"))
        tn_error_set(error,
                     "%s: is a JSON error that a server sent in place of the file (%s); check the address and your "
                     "access to it, and download it again",
                     file->path, quote);
    else
        tn_error_set(error, "%s: is not %s but the text \"%s\"; check the path, or download it again", file->path,
                     expected, quote);
}
