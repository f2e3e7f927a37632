/* What every rank would refuse is refused once, before any starts. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/settings.h"
#include "base/text.h"
#include "command.h"
#include "device/device.h"
#include "environment.h"
#include "launcher/job.h"
#include "options.h"
#include "transport/emulation.h"

tutti_status device_list_split(const char *list, device_list *devices)
{
    size_t count = 1;

    for (const char *at = list; *at; at++)
        count += *at == ',';
    devices->names = calloc(count, sizeof *devices->names);
    if (!devices->names)
        return error_no_memory("the list of devices");
    for (const char *at = list; (size_t)devices->count < count; at += strcspn(at, ",") + 1) {
        at += strspn(at, " ");
        size_t length = strcspn(at, ",");
        while (length > 0 && at[length - 1] == ' ')
            length--;
        if (length == 0 || length >= sizeof *devices->names)
            return error_set(TUTTI_ERR_ARGUMENT,
                             "--devices: \"%s\" is no list of devices; write it as cpu,cuda:0", list);
        memcpy(devices->names[devices->count++], at, length);
    }
    return TUTTI_OK;
}

/* The devices that ranks will ask for, one by one, and then null. */
static const char *device_name(const device_list *devices, int index)
{
    if (index < devices->count)
        return devices->names[index];
    return index == 0 ? setting_text(SETTING_DEVICE) : NULL;
}

static bool needs_no_driver(const char *name)
{
    return !strcmp(name, "cpu") || !strcasecmp(name, "auto");
}

/* Finding a card is far cheaper than opening it. */
static tutti_status check_device(const char *name)
{
    tutti_device *device;

    return needs_no_driver(name) ? TUTTI_OK : device_find(name, 0, &device);
}

/* In a child, since a driver starts threads, after which the launcher could not fork safely. */
static bool devices_exist(const device_list *devices)
{
    const char *what = devices->count > 0 ? "--devices" : setting_table[SETTING_DEVICE].name;
    int wait_status = 0;
    pid_t child = fork();

    if (child == 0) {
        for (int i = 0; device_name(devices, i); i++) {
            if (check_device(device_name(devices, i)) != TUTTI_OK)
                _exit(complain(EXIT_USAGE, "%s: %s", what, tutti_last_error()));
        }
        _exit(EXIT_SUCCESS);
    }
    if (child < 0 || waitpid(child, &wait_status, 0) < 0)
        complain(0, "can't look for the devices: %s", strerror(errno));
    else if (WIFSIGNALED(wait_status))
        complain(0, "looking for the devices ended with the signal \"%s\"", strsignal(WTERMSIG(wait_status)));
    else
        return wait_status == 0;
    return false;
}

static tutti_status check_hosts(const launch_request *request)
{
    int host;

    if (request->hosts)
        return emulation_check("--emulate-hosts", request->hosts, request->size);
    return emulation_host(0, request->size, &host);
}

/* In a child too. An exit status has room for more cards than a machine. */
static int count_cards(void)
{
    int wait_status = 0, count = 0;
    pid_t child = fork();

    if (child == 0) {
        for (size_t i = 0; i < device_backend_count(); i++) {
            if (!strcmp(device_backend_name(i), "cuda") && device_backend_check(i, &count))
                count = 0;
        }
        _exit(count);
    }
    return child > 0 && waitpid(child, &wait_status, 0) > 0 && WIFEXITED(wait_status)
               ? WEXITSTATUS(wait_status)
               : 0;
}

/* A program of NCCL's picks its card itself, as a rule by LOCAL_RANK, so a list can only say how many it has.
 */
static tutti_status choose_cards(int size, device_list *devices)
{
    char card[sizeof *devices->names];
    int listed = 0;
    bool in_order = true, any = false;

    for (const char *name; (name = device_name(devices, listed)); listed++) {
        snprintf(card, sizeof card, "cuda:%d", listed);
        any |= !strncasecmp(name, "cuda", strlen("cuda"));
        in_order &= !strcasecmp(name, card) || (listed == 0 && !strcasecmp(name, "cuda"));
    }
    if (any && !in_order)
        return error_set(TUTTI_ERR_ARGUMENT,
                         "with --nccl a program picks its own card, so %s must list cards from cuda:0 up, or "
                         "none; CUDA_VISIBLE_DEVICES chooses others",
                         devices->count > 0 ? "--devices" : setting_table[SETTING_DEVICE].name);
    bool open = size > 1 && !strcasecmp(device_name(devices, 0), "auto");
    devices->cards = any ? listed : open ? count_cards() : 0;
    return TUTTI_OK;
}

bool preflight(const launch_request *request, device_list *devices)
{
    if (environment_check() != TUTTI_OK || check_hosts(request) != TUTTI_OK ||
        (request->devices && device_list_split(request->devices, devices) != TUTTI_OK) ||
        (request->nccl && choose_cards(request->size, devices) != TUTTI_OK)) {
        complain(0, "%s", tutti_last_error());
        return false;
    }
    for (int i = 0; device_name(devices, i); i++) {
        if (!needs_no_driver(device_name(devices, i)))
            return devices_exist(devices);
    }
    return true;
}
