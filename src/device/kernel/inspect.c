/* Whether a kernel could tell that its range was cut up. This looks for the words by which it could, in all
 * of the source but the other kernels. */
#include "device/kernel/kernel.h"
#include "device/kernel/tokens.h"

#define SEES_GROUPS                                                                                   \
    "get_local_id get_local_size get_local_linear_id get_enqueued_local_size get_num_groups barrier " \
    "__local local asm __asm __asm__ ##"
#define SEES_RANGE "get_global_size get_global_offset get_global_linear_id"

/* Blanks the definition of a kernel that is named nowhere else, unless it has conditions or macros. */
static void leave_out(token_list *tokens, const char *name)
{
    size_t start = 0, mentions = 0;

    for (size_t at = 0; at < tokens->count; at++) {
        if (token_is(&tokens->items[at], name) && token_is(token_at(tokens, at + 1), "(") && !mentions++)
            start = at;
    }
    size_t body = tokens_close(tokens, start + 1) + 1, end = tokens_close(tokens, body);
    if (mentions != 1 || !token_is(token_at(tokens, body), "{"))
        return;
    for (size_t at = start; at < end; at++) {
        if (token_is(&tokens->items[at], "#") && !token_is(token_at(tokens, at + 1), "pragma"))
            return;
    }
    for (size_t at = start; at < end; at++)
        tokens->items[at] = *token_at(tokens, tokens->count);
}

void kernel_inspect(tutti_kernel *kernel)
{
    const char *lines = kernel->program->manifest;
    token_list tokens = {0};

    tokens_scan(kernel->program->code.text, &tokens);
    for (manifest_entry entry; manifest_next(&lines, &entry);) {
        if (entry.kind == ENTRY_KERNEL && strcmp(entry.name, kernel->entry.name) != 0)
            leave_out(&tokens, entry.name);
    }
    kernel->sees_groups = kernel->sees_range = tokens.failed;
    for (size_t at = 0; at < tokens.count; at++) {
        const token *item = &tokens.items[at];
        bool of_group = item->kind == TOKEN_WORD && memmem(item->text, (size_t)item->length, "_group_", 7);
        kernel->sees_groups |= of_group || token_among(item, SEES_GROUPS);
        kernel->sees_range |= token_among(item, SEES_RANGE);
    }
    tokens_free(&tokens);
}
