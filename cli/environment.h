/* Judges the TUTTI_* settings as a rank would, but without loading any driver. */
#ifndef CLI_ENVIRONMENT_H
#define CLI_ENVIRONMENT_H

#include "base/settings.h"

/* Any device name passes, since only the drivers know the devices. */
tutti_status environment_check_one(setting which);

/* Refuses the first bad value, and warns of mistyped names. An unknown algorithm is left to the program,
 * which may register it. */
tutti_status environment_check(void);

#endif
