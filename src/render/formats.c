/* PENDING: not built yet. */
#include "render/render.h"

const struct format formats[] = {{NULL, NULL, false, NULL}};
