#include "transport/launcher/ancestry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/machine.h"

enum { MOST_GENERATIONS = 256 };

static bool started_with(int pid, const char *const *variables)
{
    char path[32], *entry = NULL;
    size_t capacity = 0, count = 0;
    unsigned found = 0;

    while (variables[count])
        count++;
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    while (getdelim(&entry, &capacity, '\0', file) > 0) {
        for (size_t i = 0; i < count; i++) {
            size_t length = strlen(variables[i]);
            const char *value = getenv(variables[i]);
            if (value && !strncmp(entry, variables[i], length) && entry[length] == '=' &&
                !strcmp(entry + length + 1, value))
                found |= 1U << i;
        }
    }
    free(entry);
    fclose(file);
    return found == (1U << count) - 1;
}

int ancestry_trace(const char *const *variables, char setter[ANCESTRY_NAME_BYTES])
{
    int generations = 0, pid = getpid();
    char status[1024];

    for (; pid > 0 && generations < MOST_GENERATIONS && started_with(pid, variables); generations++) {
        machine_process_file(pid, "status", status, sizeof status);
        const char *parent = strstr(status, "\nPPid:");
        pid = parent ? (int)strtol(parent + strlen("\nPPid:"), NULL, 10) : 0;
    }
    machine_process_file(pid, "comm", setter, ANCESTRY_NAME_BYTES);
    return generations;
}
