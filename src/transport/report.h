/* What one host tells another of a team. Each host keeps the whole team in its shared memory, and the entries
 * of other hosts' ranks are mirrors, which reports bring up to date. So mismatches, stalls and losses are
 * found by the same code on one host and on many.
 *
 * A report is a run of items. Each states a fact that only ever advances, so reports may be repeated, and
 * come from any of a host's ranks in any order. */
#ifndef TRANSPORT_REPORT_H
#define TRANSPORT_REPORT_H

#include "transport/channel.h"

/* Starts as zeros but for `send` and `context`. */
typedef struct {
    /* Takes whole items. `last` is true once, from report_finish. */
    void (*send)(void *context, const void *items, size_t bytes, bool last);
    void *context;
    char *items;
    size_t bytes, capacity;
    bool failed; /* for want of memory */
} report;

/* A member's calls after `since`, and how far it has got. */
void report_calls(report *r, const channel *ch, int member, uint64_t since);

/* This member's counts for its current call, an alltoallv. */
void report_counts(report *r, const channel *ch);

/* This host's ranks, the team's failure, and who is taken for dead. */
void report_host(report *r, team *t, bool leaving);

/* Sends the rest and frees it. An incomplete report has no last part. */
void report_finish(report *r);

/* Updates the mirrors from a part of a report by rank `from`. False if that could not be done. */
bool report_merge(team *t, int from, const char *items, size_t bytes);

/* Records that a rank of another host is gone, unless it already is. `fate` may be empty. */
void mirror_gone(team *t, int rank, uint32_t how, const char *fate);

#endif
