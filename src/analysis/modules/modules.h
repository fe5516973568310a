/* Gives each block its module, and finds the repeated layers. */
#ifndef ANALYSIS_MODULES_MODULES_H
#define ANALYSIS_MODULES_MODULES_H

#include "model/snapshot.h"

/* Needs categorise_trace. Fills the trace's `modules`. */
void modules_derive(struct trace *trace);

#endif
