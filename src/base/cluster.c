#include "base/cluster.h"

#include <math.h>

cluster_rate cluster_flat_rate(double rate)
{
    return (cluster_rate){1, {{1, rate}}};
}

double cluster_rate_at(const cluster_rate *curve, double bytes)
{
    int above = 0;

    if (!curve->count)
        return INFINITY;
    while (above < curve->count && curve->points[above].bytes < bytes)
        above++;
    if (above == 0 || above == curve->count)
        return curve->points[above ? above - 1 : 0].rate;

    double low = curve->points[above - 1].bytes, high = curve->points[above].bytes;
    double first = curve->points[above - 1].rate, second = curve->points[above].rate;
    return first * pow(second / first, log(bytes / low) / log(high / low));
}

int cluster_host_count(const cluster *machine)
{
    int count = 0;

    for (int i = 0; i < machine->host_kinds; i++)
        count += machine->hosts[i].count;
    return count;
}

int cluster_device_count(const cluster *machine)
{
    int count = 0;

    for (int i = 0; i < machine->host_kinds; i++)
        count += machine->hosts[i].count * cluster_devices_of(&machine->hosts[i]);
    return count;
}

int cluster_devices_of(const cluster_host *host)
{
    int count = 0;

    for (int i = 0; i < host->device_kinds; i++)
        count += host->devices[i].count;
    return count;
}
