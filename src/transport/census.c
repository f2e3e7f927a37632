#include "transport/census.h"

#include <stdlib.h>
#include <unistd.h>

#include "transport/channel.h"

/* The job goes on, and may discard a team at any moment, so everything is read from copies. */
static bool copy_out(int fd, uint64_t offset, void *copy, size_t bytes)
{
    return pread(fd, copy, bytes, (off_t)offset) == (ssize_t)bytes;
}

static const char *state_of(const team_member *member, const channel_end *end, const note *wait)
{
    if (member->state & MEMBER_LEFT)
        return "left";
    if ((member->state & MEMBER_DEAD) || lifeline_broken(&member->lifeline, member->facts.pid))
        return "dead";
    if (!(member->state & MEMBER_JOINED))
        return "absent";
    if (wait->hops[0].actor)
        return "waiting";
    return end->finished < end->started ? "in call" : "running";
}

static void describe_member(team_member *member, const channel_end *end, census_row row,
                            void (*visit)(const census_row *row, void *context), void *context)
{
    char words[64];
    text call = text_start(words, sizeof words);
    fingerprint print;
    uint64_t chain;
    note wait;

    if (end->started && channel_read(end, end->started, &print, &chain)) {
        fingerprint_name(print, false, &call);
        text_add(&call, ", call %llu", (unsigned long long)end->started);
    }
    note_read(member, &wait);
    member->facts.device[sizeof member->facts.device - 1] = '\0';
    row.pid = member->facts.pid;
    row.device = member->facts.device;
    row.state = state_of(member, end, &wait);
    row.call = words;
    row.wait = wait.hops[0].actor && row.state[0] == 'w' ? wait.hops[0].words : "";
    visit(&row, context);
}

static tutti_status take_team(int fd, uint64_t offset, void (*visit)(const census_row *row, void *context),
                              void *context)
{
    team_shared head;

    if (!copy_out(fd, offset, &head, sizeof head) || head.size == 0 || head.size > MAX_RANKS)
        return TUTTI_OK;
    size_t bytes = sizeof head + head.size * sizeof(team_member) + sizeof(team_extent);
    team_shared *copy = aligned_alloc(_Alignof(team_shared), round_up(bytes, _Alignof(team_shared)));
    if (!copy)
        return error_no_memory("a copy of a communicator");
    if (copy_out(fd, offset, copy, bytes) && copy->size == head.size) {
        uint64_t ends = arena_agreed_offset(team_extents(copy)->agreed);
        census_row row = {.team_name = copy->name, .size = (int)head.size};

        copy->name[sizeof copy->name - 1] = '\0';
        if (copy->failed && copy->failed <= head.size)
            row.failure = copy->members[copy->failed - 1].failure.text;
        for (; row.rank < row.size; row.rank++) {
            channel_end end = {0};
            if (ends)
                copy_out(fd, ends + (size_t)row.rank * sizeof end, &end, sizeof end);
            describe_member(&copy->members[row.rank], &end, row, visit, context);
        }
    }
    free(copy);
    return TUTTI_OK;
}

tutti_status census_take(int fd, void (*visit)(const census_row *row, void *context), void *context)
{
    arena_header *header = malloc(sizeof *header);
    tutti_status status = TUTTI_OK;

    if (!header)
        return error_no_memory("a copy of a job");
    if (!copy_out(fd, 0, header, sizeof *header) || header->layout != ARENA_LAYOUT)
        status = error_set(TUTTI_ERR_UNSUPPORTED, "the job uses another release of Tutti than this command");
    for (int i = 0; i < ARENA_LISTED_TEAMS && !status; i++) {
        if (header->teams[i])
            status = take_team(fd, header->teams[i], visit, context);
    }
    free(header);
    return status;
}
