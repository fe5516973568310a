/* Formats made of lines, which people mix in one file with each other and with a job's own output.
 * The text log importer offers each line to every reader in turn, until one takes it. */
#ifndef IMPORT_LINE_READER_H
#define IMPORT_LINE_READER_H

#include "import/import.h"

struct line_reader {
    /* Returns the reader's state. */
    void *(*open)(struct source *source, const struct import_options *options);
    /* True if the line is this reader's, even a damaged one, which it counts in the source. A line
     * that it does not take stays unchanged. Lines hold no NUL bytes by now. */
    bool (*take)(void *state, struct line *line);
    /* Frees the state, and names its kind if it read anything. Fails with ERROR_NOT_RECORDING and
     * the remedy if its format was there without memory data, which counts only if the whole file
     * has none. Any other failure fails the file. */
    int (*close)(void *state, struct error *err);
    /* May be NULL. If this reader took the last line that any took, it gets the next one first and
     * uncleaned, to take if it plainly is more of the same. That spares a long table the others. */
    bool (*take_familiar)(void *state, const struct line *line);
};

#endif
