#ifndef NCCL_REGISTRATION_H
#define NCCL_REGISTRATION_H

struct registration;

void registrations_free(struct registration **list);

#endif
