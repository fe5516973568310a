/* The parts of `summary`. */
#ifndef REPORT_SUMMARY_H
#define REPORT_SUMMARY_H

#include "report/reports.h"

/* Each adds the table of that name. */
void summary_add_allocators(const struct joined *joined, const struct selection *selection,
                            struct result *result);
void summary_add_processes(const struct joined *joined, struct result *result);
void summary_add_gpus(const struct joined *joined, struct result *result);

#endif
