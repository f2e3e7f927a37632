#include "launcher/verdict.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "base/text.h"
#include "launcher/process.h"
#include "options.h"

/* Peers see a death long before the dead rank's memory is freed, so they may end sooner than it does. Among
 * ranks that were ending at once, blame goes to the end that looks least like an answer to a failed call. */
static int blame(int wait_status)
{
    if (WIFSIGNALED(wait_status) && WTERMSIG(wait_status) != SIGABRT)
        return 2;
    return process_exit_status(wait_status) != EXIT_FAILURE;
}

static const rank_record *first_failure(const rank_record *ranks, int size)
{
    const rank_record *first = NULL;

    for (const rank_record *r = ranks; r < ranks + size; r++) {
        if (!r->suspect || r->wait_status == 0)
            continue;
        int lead = first ? blame(r->wait_status) - blame(first->wait_status) : 1;
        if (!first || lead > 0 || (lead == 0 && r->place < first->place))
            first = r;
    }
    return first;
}

/* The first failure and every death by a signal are losses. All other ranks must succeed, and one of them
 * must have outlived the losses. */
static bool survivors_finished(const rank_record *ranks, int size, const rank_record *first)
{
    for (const rank_record *r = ranks; r < ranks + size; r++) {
        bool lost = r == first || WIFSIGNALED(r->wait_status);
        if (lost ? r->place == size : r->wait_status != 0)
            return false;
    }
    return true;
}

static void add_ranks(text *out, const char *before, const bool *chosen, int size, const char *after)
{
    for (int rank = 0; rank < size; rank++) {
        if (chosen[rank]) {
            text_add(out, "%s", before);
            text_add_ranks(out, chosen, size);
            text_add(out, "%s", after);
            return;
        }
    }
}

int verdict_give(const rank_record *ranks, int size, bool keep_going)
{
    const rank_record *first = first_failure(ranks, size);
    bool failed[MAX_RANKS], stopped[MAX_RANKS];
    char buffer[ERROR_TEXT_BYTES];
    text out = text_start(buffer, sizeof buffer);

    if (!first)
        return EXIT_SUCCESS;
    for (int rank = 0; rank < size; rank++) {
        stopped[rank] = ranks[rank].stopped;
        failed[rank] = ranks[rank].wait_status != 0 && !stopped[rank];
    }
    if (keep_going && survivors_finished(ranks, size, first)) {
        text_add_ranks(&out, failed, size);
        return complain(EXIT_SUCCESS, "the job lost %s and finished all the same", buffer);
    }
    failed[first - ranks] = stopped[first - ranks] = false;
    add_ranks(&out, "; then ", failed, size, " failed too");
    add_ranks(&out, "; ", stopped, size, " had to be stopped");
    return complain(process_exit_status(first->wait_status), "rank %d (pid %d) %s%s", (int)(first - ranks),
                    first->pid, first->fate, buffer);
}
