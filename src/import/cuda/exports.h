/* The SQLite files of NVIDIA's profilers. Each reader fills the source's log with what it finds. */
#ifndef IMPORT_CUDA_EXPORTS_H
#define IMPORT_CUDA_EXPORTS_H

#include "import/cuda/database.h"
#include "model/run.h"

void nsight_read(struct database *database, struct source *source);
void nvprof_read(struct database *database, struct source *source);

#endif
