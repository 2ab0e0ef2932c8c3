/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Guards the capture files that the EAL options name. The pcap PMD empties an output as EAL probes
 * it, so it is given a stand-in until nothing else can keep the forwarder from starting.
 */
#ifndef RDMSG_FWD_FILES_H
#define RDMSG_FWD_FILES_H

#include "common/cli.h"

/* Before EAL starts. Locks the files until the process ends, and puts stand-ins in the options. */
int files_claim(struct app_args *args);

/* Creates or empties the outputs, and has the PMD go on in them. */
int files_start(void);

/* What the user typed, for a path in a port's arguments. */
const char *files_name(const char *path);

#endif
