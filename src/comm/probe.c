/* Looking for a send without receiving it. */
#include "comm/route.h"
#include "transport/liaison.h"
#include "transport/stall.h"

/* A message's first parcel tells of most sends. Asking finds the rest, and a host that has fallen silent. */
#define INQUIRY_SECONDS 0.05

static bool send_is_ahead(route *r)
{
    channel *ch = &r->channel;
    uint64_t finished = ch->own->finished;
    bool parcel_waits = r->span && span_engine_has_mail(r->span, 0);
    uint64_t called = r->tickets;

    /* While a recv is under way, the parcel may be its own. */
    return (parcel_waits && finished == called) || ch->ends[0].started > called;
}

static tutti_status report_gone(const team *t, int peer)
{
    char words[256];
    text fate = text_start(words, sizeof words);

    team_tell_fate(t, peer, &fate);
    return error_set(TUTTI_ERR_PEER_LOST, "no more messages will come on \"%s\": %s", t->terms.name, words);
}

tutti_status tutti_probe(int peer, tutti_comm *comm, int *waiting)
{
    route *r;

    if (!comm || !waiting)
        return error_set(TUTTI_ERR_ARGUMENT, "probe: %s is null",
                         comm ? "the place for the answer" : "the communicator");
    team *t = comm->team;
    if (peer < 0 || peer >= comm->size || peer == comm->rank)
        return error_set(TUTTI_ERR_ARGUMENT, "probe on \"%s\": peer %d is not another rank from 0 to %d",
                         t->terms.name, peer, comm->size - 1);
    TRY(team_status(t));
    TRY(route_for_pair(comm, peer, false, &r));
    /* Before the look, since a rank may send and leave at any moment. */
    bool gone = team_gone(t, peer) && (!team_is_remote(t, peer) ||
                                       clock_now() - t->shared->members[peer].gone_at >= UNDER_WAY_SECONDS);
    bool found = send_is_ahead(r);
    if (!found && gone)
        return report_gone(t, peer);
    if (!found && r->span)
        liaison_inquire(&r->channel, INQUIRY_SECONDS);
    *waiting = found;
    return TUTTI_OK;
}
