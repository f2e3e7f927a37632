#include "transport/census.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/channel.h"

/* The job goes on, and may discard a team at any moment, so everything is read from copies. */
typedef struct {
    int fd;
    const arena_header *header;
    uint64_t offset;
    team_shared *copy;
    census_team *found;
} survey;

static bool copy_out(int fd, uint64_t offset, void *copy, size_t bytes)
{
    return pread(fd, copy, bytes, (off_t)offset) == (ssize_t)bytes;
}

static text add_call(census_rank *r)
{
    text calls = {.data = r->calls, .capacity = sizeof r->calls, .length = strlen(r->calls)};

    if (calls.length)
        text_add(&calls, "; ");
    return calls;
}

static void name_collective(const channel_end *end, uint64_t call, text out)
{
    fingerprint print;
    uint64_t chain;

    if (call && channel_read(end, call, &print, &chain)) {
        fingerprint_name(print, false, &out);
        text_add(&out, ", call %llu", (unsigned long long)call);
    }
}

static void read_collectives(const survey *s, uint64_t ends)
{
    for (int rank = 0; rank < s->found->size; rank++) {
        census_rank *r = &s->found->ranks[rank];
        channel_end end;

        if (!copy_out(s->fd, ends + (size_t)rank * sizeof end, &end, sizeof end))
            return;
        name_collective(&end, end.finished, text_start(r->last_call, sizeof r->last_call));
        if (end.finished < end.started)
            name_collective(&end, end.started, add_call(r));
    }
}

static void read_pair(const survey *s, uint64_t offset, int from, int to)
{
    channel_end ends[2];

    if (!copy_out(s->fd, offset, ends, sizeof ends))
        return;
    for (int member = 0; member < 2; member++) {
        census_rank *r = &s->found->ranks[member ? to : from];
        int peer = member ? from : to;

        if (ends[member].finished >= ends[member].started)
            continue;
        text calls = add_call(r);
        text_add(&calls, "%s rank %d, call %llu", member ? "recv from" : "send to", peer,
                 (unsigned long long)ends[member].started);
        r->awaits[peer] |= ends[!member].started < ends[member].started;
    }
}

static void read_channels(const survey *s)
{
    uint64_t size = (uint64_t)s->found->size, most = 1 + size * size, link = s->copy->first_extent;
    uint64_t extents = s->offset + sizeof(team_shared) + size * sizeof(team_member);
    team_extent extent;

    if (copy_out(s->fd, extents, &extent, sizeof extent) && extent.agreed)
        read_collectives(s, arena_agreed_offset(extent.agreed));
    for (uint64_t seen = 0; seen < most && link && link <= most; seen++, link = extent.next) {
        if (!copy_out(s->fd, extents + (link - 1) * sizeof extent, &extent, sizeof extent))
            return;
        if (link > 1 && extent.agreed)
            read_pair(s, arena_agreed_offset(extent.agreed), (int)((link - 2) / size),
                      (int)((link - 2) % size));
    }
}

/* The rendezvous knows a world's ranks before they join. */
static int absent_pid(const survey *s, int rank)
{
    for (int i = 0; i < ARENA_WORLDS; i++) {
        if (arena_agreed_offset(s->header->worlds[i]) == s->offset)
            return s->header->seats[rank].pid;
    }
    return 0;
}

static const char *inactive_state(const team_member *member)
{
    if (member->state & MEMBER_LEFT)
        return "left";
    if (member->remote && !(member->state & MEMBER_DEAD))
        return "elsewhere";
    if ((member->state & MEMBER_DEAD) || lifeline_broken(&member->lifeline, member->facts.pid))
        return "dead";
    return member->state & MEMBER_JOINED ? NULL : "absent";
}

/* Returns whether the rank takes part. */
static bool read_member(const survey *s, int rank)
{
    team_member *member = &s->copy->members[rank];
    census_rank *r = &s->found->ranks[rank];
    bool joining = false;
    note wait;

    member->facts.device[sizeof member->facts.device - 1] = '\0';
    r->device = member->facts.device;
    r->pid = member->facts.pid ? member->facts.pid : absent_pid(s, rank);
    r->state = inactive_state(member);
    if (r->state || s->copy->failed)
        memset(r->awaits, 0, sizeof r->awaits);
    if (r->state)
        return false;
    if (s->copy->failed)
        r->calls[0] = '\0';
    note_read(member, &wait);
    r->wait = wait.hops[0];
    for (int other = 0; other < s->found->size; other++) {
        bool absent = !(s->copy->members[other].state & MEMBER_JOINED);
        r->awaits[other] |= absent || (wait.awaited[other / 64] >> other % 64 & 1);
        joining |= absent;
    }
    if (joining)
        text_copy(r->calls, sizeof r->calls, "joining");
    r->state = joining || r->wait.actor ? "waiting" : r->calls[0] ? "in call" : "running";
    return true;
}

static bool read_team(const survey *s)
{
    team_shared *copy = s->copy;
    bool alive = false;

    copy->name[sizeof copy->name - 1] = '\0';
    s->found->name = copy->name;
    s->found->failure = "";
    if (copy->failed && copy->failed <= copy->size) {
        saved_error *failure = &copy->members[copy->failed - 1].failure;
        failure->text[sizeof failure->text - 1] = '\0';
        s->found->failure = failure->text;
    }
    read_channels(s);
    for (int rank = 0; rank < s->found->size; rank++)
        alive |= read_member(s, rank);
    return alive;
}

static tutti_status take_team(survey s, void (*visit)(const census_team *found, void *context), void *context)
{
    team_shared head;
    tutti_status status = TUTTI_OK;

    if (!copy_out(s.fd, s.offset, &head, sizeof head) || head.size == 0 || head.size > MAX_RANKS)
        return TUTTI_OK;
    size_t bytes = sizeof head + head.size * sizeof(team_member);
    s.copy = aligned_alloc(_Alignof(team_shared), bytes);
    s.found = calloc(1, sizeof *s.found + head.size * sizeof(census_rank));
    if (!s.copy || !s.found) {
        status = error_no_memory("a copy of a communicator");
    } else if (copy_out(s.fd, s.offset, s.copy, bytes) && s.copy->size == head.size) {
        s.found->size = (int)head.size;
        if (read_team(&s))
            visit(s.found, context);
    }
    free(s.found);
    free(s.copy);
    return status;
}

tutti_status census_take(int fd, void (*visit)(const census_team *found, void *context), void *context)
{
    arena_header *header = malloc(sizeof *header);
    tutti_status status = TUTTI_OK;

    if (!header)
        return error_no_memory("a copy of a job");
    if (!copy_out(fd, 0, header, sizeof *header) || header->layout != ARENA_LAYOUT)
        status = error_set(TUTTI_ERR_UNSUPPORTED, "the job uses another release of Tutti than this command");
    for (int i = 0; i < ARENA_LISTED_TEAMS && !status; i++) {
        if (header->teams[i])
            status =
                take_team((survey){.fd = fd, .header = header, .offset = header->teams[i]}, visit, context);
    }
    free(header);
    return status;
}
