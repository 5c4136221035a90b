/* Says what a file is when it is not what it should be. Every refusal is TN_ERROR_FORMAT. */
#ifndef TENON_FORMATS_SNIFF_H
#define TENON_FORMATS_SNIFF_H

#include "formats/file.h"

/* Refuses an empty file, a Git LFS pointer and a web page, none of which is ever part of a model. */
tn_status tn__sniff_failed_download(const tn__file *file, tn_error *error);

/* Words the message for a file that proved not to be `expected` (such as "a GGUF file"). */
void tn__sniff_explain(const tn__file *file, const char *expected, tn_error *error);

#endif
