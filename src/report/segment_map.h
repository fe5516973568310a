/* What lay where in the allocator's segments at one moment: a picture of fragmentation. */
#ifndef REPORT_SEGMENT_MAP_H
#define REPORT_SEGMENT_MAP_H

#include "report/reports.h"

/* Adds the `segments` table, at --at if it was given, else at a fatal OOM, else at the peak. */
report_builder report_segment_map;

#endif
