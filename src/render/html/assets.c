/* The files that every page embeds. */
#include "render/html/page.h"

#ifdef HAVE_DYGRAPHS
static const unsigned char style[] = {
#include "render/html/style.inc"
};
static const unsigned char script[] = {
#include "render/html/script.inc"
};
static const unsigned char dygraphs[] = {
#include "render/html/dygraphs.inc"
};
static const unsigned char licence[] = {
#include "render/html/licence.inc"
};

const char *const page_style = (const char *)style, *const page_script = (const char *)script;
const char *const page_dygraphs = (const char *)dygraphs;
const char *const page_licence = (const char *)licence;
#else
const char *const page_style = NULL, *const page_script = NULL;
const char *const page_dygraphs = NULL, *const page_licence = NULL;
#endif
