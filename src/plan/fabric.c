#include "plan/fabric.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/util.h"

/* A message crosses two links of each level that it uses, so each has half of that level's latency. */
static uint32_t add_pair(fabric *f, const cluster_link *link, link_kind kind, int owner, int index)
{
    for (int inward = 0; inward < 2; inward++)
        f->links[f->link_count++] =
            (fabric_link){&link->rate, link->latency / 2, 1, kind, owner, index, inward != 0};
    return f->link_count - 2;
}

static const cluster_device *device_at(const cluster_host *host, int place)
{
    const cluster_device *device = host->devices;

    for (; place >= device->count; device++)
        place -= device->count;
    return device;
}

/* Neighbouring devices share a network card. */
static void add_host(fabric *f, const cluster_host *host, int first_rank, int ranks)
{
    int number = f->host_count++, devices = cluster_devices_of(host), last_nic = -1;
    uint32_t bus = f->link_count, nic = 0;

    f->links[f->link_count++] = (fabric_link){&host->bus, 0, 1, LINK_BUS, number, 0, false};
    for (int place = 0; place < ranks; place++) {
        const cluster_device *device = device_at(host, place);
        int rank = first_rank + place, card = place * host->nic_count / devices;
        if (card != last_nic)
            nic = add_pair(f, &host->nic, LINK_NIC, number, last_nic = card);
        uint32_t port = add_pair(f, device->link.rate.count ? &device->link : &host->nic, LINK_PORT, rank, 0);
        f->ranks[rank] = (fabric_rank){host, device, port, bus, nic, 1, 0};
        f->hosts[rank] = (uint16_t)number;
    }
}

static tutti_status place_ranks(fabric *f, bool spread)
{
    const cluster *machine = f->machine;
    int hosts = cluster_host_count(machine), rank = 0;

    for (const cluster_host *host = machine->hosts; host < machine->hosts + machine->host_kinds; host++) {
        for (int i = 0; i < host->count && rank < f->size; i++) {
            size_t left = (size_t)(f->size - rank), devices = (size_t)cluster_devices_of(host);
            int ranks =
                (int)size_min(devices, spread ? divide_up(left, (size_t)(hosts - f->host_count)) : left);
            if (ranks < f->size && !host->nic_count)
                return error_set(TUTTI_ERR_ARGUMENT,
                                 "%d ranks need several hosts, but host %d of %s has no \"nics\"", f->size,
                                 f->host_count, machine->name);
            add_host(f, host, rank, ranks);
            rank += ranks;
        }
    }
    if (rank < f->size)
        return error_set(TUTTI_ERR_ARGUMENT, "%d ranks can't be spread evenly over the devices of %s",
                         f->size, machine->name);
    return TUTTI_OK;
}

static void add_switches(fabric *f)
{
    size_t below = (size_t)f->host_count;

    for (int level = 0; level < f->machine->level_count; level++) {
        below = divide_up(below, (size_t)f->machine->levels[level].children);
        f->first_uplink[level] = f->link_count;
        for (size_t i = 0; i < below && below > 1; i++)
            add_pair(f, &f->machine->levels[level].uplink, LINK_UPLINK, (int)i, level);
    }
}

tutti_status fabric_create(const cluster *machine, int size, bool spread, fabric *created)
{
    enum { LINKS_PER_RANK = 5 + 2 * CLUSTER_MAX_LEVELS };
    int devices = cluster_device_count(machine);

    if (size < 1 || size > FABRIC_MAX_RANKS)
        return error_set(TUTTI_ERR_ARGUMENT, "the simulator takes 1 to %d ranks, not %d", FABRIC_MAX_RANKS,
                         size);
    if (size > devices)
        return error_set(TUTTI_ERR_ARGUMENT, "%s has %d device%s, which is too few for %d ranks",
                         machine->name, devices, devices == 1 ? "" : "s", size);

    fabric f = {.machine = machine,
                .size = size,
                .hosts = calloc((size_t)size, sizeof *f.hosts),
                .ranks = calloc((size_t)size, sizeof *f.ranks),
                .links = calloc((size_t)size * LINKS_PER_RANK, sizeof *f.links)};
    tutti_status status =
        f.hosts && f.ranks && f.links ? place_ranks(&f, spread) : error_no_memory("a topology's links");
    if (status != TUTTI_OK) {
        fabric_destroy(&f);
        return status;
    }
    add_switches(&f);
    *created = f;
    return TUTTI_OK;
}

void fabric_destroy(fabric *f)
{
    free(f->links);
    free(f->ranks);
    free(f->hosts);
}

static void cross(const fabric *f, fabric_route *route, uint32_t link)
{
    route->links[route->hops++] = link;
    route->latency += f->links[link].latency * f->links[link].slowdown;
}

fabric_route fabric_find_route(const fabric *f, int from, int to)
{
    const fabric_rank *sender = &f->ranks[from], *receiver = &f->ranks[to];
    uint32_t up = f->hosts[from], down = f->hosts[to];
    fabric_route route = {0};

    if (up == down) {
        cross(f, &route, sender->port);
        cross(f, &route, receiver->port + 1);
        if (sender->host->bus.count)
            cross(f, &route, sender->bus);
        return route;
    }
    if (sender->slowdown != 1)
        route.links[route.hops++] = sender->port;
    if (receiver->slowdown != 1)
        route.links[route.hops++] = receiver->port + 1;
    cross(f, &route, sender->nic);
    cross(f, &route, receiver->nic + 1);
    for (int level = 0; level < f->machine->level_count; level++) {
        up /= (uint32_t)f->machine->levels[level].children;
        down /= (uint32_t)f->machine->levels[level].children;
        if (up == down)
            break;
        cross(f, &route, f->first_uplink[level] + 2 * up);
        cross(f, &route, f->first_uplink[level] + 2 * down + 1);
    }
    return route;
}

void fabric_name_link(const fabric *f, uint32_t link, char name[FABRIC_NAME_BYTES])
{
    const fabric_link *l = &f->links[link];
    const char *way = l->inward ? "in" : "out";

    if (l->kind == LINK_PORT)
        snprintf(name, FABRIC_NAME_BYTES, "rank%d.%s", l->owner, way);
    else if (l->kind == LINK_BUS)
        snprintf(name, FABRIC_NAME_BYTES, "host%d.bus", l->owner);
    else if (l->kind == LINK_NIC)
        snprintf(name, FABRIC_NAME_BYTES, "host%d.nic%d.%s", l->owner, l->index, way);
    else
        snprintf(name, FABRIC_NAME_BYTES, "%s%d.%s", f->machine->levels[l->index].name, l->owner,
                 l->inward ? "down" : "up");
}

/* The ranks of a host with one device have no link of their own, and a lone host needs no network. */
static bool may_carry(const fabric *f, const fabric_link *link)
{
    if (link->kind == LINK_PORT)
        return link->rate == &f->ranks[link->owner].device->link.rate;
    return link->rate->count && (link->kind == LINK_BUS || f->host_count > 1);
}

tutti_status fabric_slow_link(fabric *f, const char *name, double factor)
{
    char own[FABRIC_NAME_BYTES], example[FABRIC_NAME_BYTES] = "";
    size_t length = strlen(name);
    bool found = false;

    for (uint32_t i = 0; i < f->link_count; i++) {
        if (!may_carry(f, &f->links[i]))
            continue;
        fabric_name_link(f, i, own);
        memcpy(example, own, sizeof own);
        if (!strncmp(own, name, length) && (!own[length] || own[length] == '.')) {
            f->links[i].slowdown *= factor;
            found = true;
        }
    }
    if (!found)
        return error_set(TUTTI_ERR_ARGUMENT, "these %d ranks use no link \"%.100s\"%s%s", f->size, name,
                         *example ? "; their last one is " : "", example);
    return TUTTI_OK;
}

void fabric_slow_rank(fabric *f, int rank, double factor)
{
    f->ranks[rank].slowdown *= factor;
    f->links[f->ranks[rank].port].slowdown *= factor;
    f->links[f->ranks[rank].port + 1].slowdown *= factor;
}
