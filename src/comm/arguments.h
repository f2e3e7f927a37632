/* Checks a call's arguments, and completes what follows from them. */
#ifndef COMM_ARGUMENTS_H
#define COMM_ARGUMENTS_H

#include "comm/call.h"

/* Takes the route, the tables and the request as the user gave it. Sets the key, the binding, and the
 * request's remaining fields. */
tutti_status arguments_check(call *c);

#endif
