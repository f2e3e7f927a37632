/* Lessons 5 and 6: the prefix sum, as an operator. */
#ifndef SCAN_H
#define SCAN_H

#include <tutti.h>

tutti_status scan_register(tutti_operator **scan);

#endif
