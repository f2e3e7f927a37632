/* C's preprocessor, for those who must see a kernel's declarations as its compiler will. */
#ifndef DEVICE_KERNEL_PREPROCESS_H
#define DEVICE_KERNEL_PREPROCESS_H

#include <stdint.h>

#include "device/kernel/tokens.h"

/* Runs over `definitions`, then a kernel_code's text. The tokens point into both. The caller frees `out`,
 * even after a failure, whose text starts with the file and line. */
tutti_status preprocess(const char *definitions, const char *chars, token_list *out);

/* Evaluates an integer expression as #if does. False if it is malformed. */
bool tokens_evaluate(const token *items, size_t count, int64_t *value);

#endif
