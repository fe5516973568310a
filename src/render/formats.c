#include "render/render.h"

const struct format formats[] = {
    {"text", ".txt", false, render_text},           {"csv", ".csv", false, render_csv},
    {"json", ".json", false, render_json},          {"markdown", ".md", false, render_markdown},
    {"latex", ".tex", false, render_latex},         {"xlsx", ".xlsx", true, render_xlsx},
    {"html", ".html", true, render_html},           {"folded", ".folded", false, render_folded},
    {"perfetto", ".trace", false, render_perfetto}, {NULL, NULL, false, NULL},
};
