/* A device plug-in with two sound devices, and one flaw at a time that the variable FAULT asks for. */
#ifndef TESTS_CLI_SELFTEST_FAULTY_H
#define TESTS_CLI_SELFTEST_FAULTY_H

#include <stdbool.h>

#include "tutti/device_plugin.h"

bool has_fault(const char *name);

/* What the plug-in's function returns to fail for this reason. */
tutti_status refuse(const char *reason);

/* Each does what it says if the fault is asked for, and otherwise nothing. */
void crash_if(const char *name);
void hang_if(const char *name);

/* Where the bytes of a device's address really lie. */
char *behind(const void *address);

void move(void *to, const void *from, size_t bytes, tutti_copy_way way);

extern const tutti_plugin_streams faulty_streams;
extern const tutti_plugin_vendor faulty_vendor;

#endif
