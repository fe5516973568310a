#include "import/smi/columns.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "import/smi/figures.h"
#include "import/timestamp.h"

/* Names without their unit, letter case, punctuation and a leading "gpu". nvidia-smi's own come
 * first; the rest are what people write above --format=noheader. */
static const char *const csv_names[SMI_FIELDS] = {
    [SMI_USED] = (" memoryused usedgpumemory usedmemory memused usedmem vramused usedvram fbused "
                  "memoryusage memusage used mem memory vram "),
    [SMI_TOTAL] = " memorytotal totalmemory memtotal totalmem vramtotal totalvram fbtotal total ",
    [SMI_RESERVED] = " memoryreserved reservedmemory memreserved ",
    [SMI_FREE] = " memoryfree freememory memfree freemem vramfree fbfree free ",
    [SMI_DATE] = " date ",
    [SMI_TIME] =
        (" timestamp time datetime ts unixtime unixts epochtime timestamputc timeutc utc "
         "timestampiso timestamps times timesec timestampms elapsed elapseds elapsedsec t "),
    [SMI_INDEX] = " index idx gpuid ",
    [SMI_GPU] = " gpu gpus id num device deviceid deviceindex card ",
    [SMI_UUID] = " uuid ",
    [SMI_BUS_ID] = " pcibusid busid ",
    [SMI_GPU_NAME] = " name model ",
    [SMI_HOST] = " hostname host node ",
    [SMI_DRIVER] = " driverversion ",
    [SMI_UTILIZATION] = " utilizationgpu utilization util utilgpu utilpct utilpercent ",
    [SMI_PID] = " pid ",
    [SMI_PROCESS_NAME] = " processname process command ",
};

static const char *const monitor_names[SMI_FIELDS] = {
    [SMI_USED] = " fb ",           [SMI_DATE] = " date ",
    [SMI_TIME] = " time ",         [SMI_INDEX] = " gpu ",
    [SMI_UTILIZATION] = " sm ",    [SMI_PID] = " pid ",
    [SMI_PROCESS_TYPE] = " type ", [SMI_PROCESS_NAME] = " command ",
};

/* A column's name as the lists above spell it, between blanks. */
struct heading_name {
    char text[48];
    int64_t unit_bytes; /* 0 if it states none */
};

static struct heading_name plain_name(const char *cell)
{
    struct heading_name name = {" ", 0};
    size_t length = 1;
    bool bracketed = false;

    for (const char *word = cell; *word;) {
        size_t span = 0;
        while (isalnum((unsigned char)word[span]))
            span++;
        bool may_be_unit = length > 1 && (span > 1 || strchr("[(", word[-1])); /* not in "Mi B" */
        int64_t unit_bytes = may_be_unit ? logged_unit_bytes(word, span) : 0;
        if (strchr("[()]", *word))
            bracketed = length > 1 && (*word == '[' || *word == '(');
        if (unit_bytes)
            name.unit_bytes = unit_bytes;
        for (size_t i = 0; i < span && !unit_bytes && !bracketed; i++)
            if (length + 2 < sizeof name.text)
                name.text[length++] = (char)tolower((unsigned char)word[i]);
        word += span ? span : 1;
    }
    name.text[length] = ' ';
    return name;
}

static int field_named(const char *const *names, const char *name)
{
    for (int field = 0; field < SMI_FIELDS; field++)
        if (names[field] && strstr(names[field], name))
            return field;
    return SMI_FIELDS;
}

static int csv_field(const char *cell, struct heading_name name)
{
    int field = field_named(csv_names, name.text);

    if (field == SMI_FIELDS && starts_with(name.text, " gpu")) {
        name.text[3] = ' ';
        field = field_named(csv_names, name.text + 3);
    }
    if (field < SMI_SIZE_FIELDS && strchr(cell, '%'))
        return SMI_FIELDS;
    /* A wrapper that stamps every line stamps the header too. */
    if (field == SMI_FIELDS && timestamp_dated(cell).clock != STAMP_NONE)
        return SMI_TIME;
    return field;
}

static struct smi_columns no_columns(size_t count, char separator)
{
    struct smi_columns columns = {.count = count, .separator = separator};

    for (int field = 0; field < SMI_FIELDS; field++)
        columns.at[field] = SMI_NO_COLUMN;
    for (int field = 0; field < SMI_SIZE_FIELDS; field++)
        columns.unit_bytes[field] = MIB;
    return columns;
}

static bool has(const struct smi_columns *columns, enum smi_field field)
{
    return columns->at[field] != SMI_NO_COLUMN;
}

static bool is_native(const char *cell)
{
    return strcasestr(cell, "memory.") || strcasestr(cell, "used_gpu_memory");
}

/* Headers written by hand may have the host's memory beside the GPU's. */
static int certainty(const char *cell)
{
    return 4 * is_native(cell) + 2 * (strcasestr(cell, "gpu") || strcasestr(cell, "vram")) +
           (strcasestr(cell, "used") != NULL);
}

/* Which of two columns for one field to read. */
static bool is_better(int field, const char *cell, const char *rival)
{
    if (field == SMI_TIME)
        return strcasecmp(cell, "timestamp") == 0;
    return field < SMI_SIZE_FIELDS && certainty(cell) > certainty(rival);
}

static void place_fields(const struct csv_row *header, struct smi_columns *columns)
{
    bool of_processes = false;

    VEC_EACH (char *const, cell, &header->cells)
        of_processes |= strcasecmp(*cell, "pid") == 0;
    for (size_t i = 0; i < header->cells.count; i++) {
        const char *cell = header->cells.items[i];
        struct heading_name name = plain_name(cell);
        int field = of_processes && strcasecmp(cell, "name") == 0 ? SMI_PROCESS_NAME
                                                                  : csv_field(cell, name);
        if (field == SMI_FIELDS ||
            (has(columns, field) &&
             !is_better(field, cell, csv_cell(header, (size_t)columns->at[field]))))
            continue;
        columns->at[field] = (int)i;
        if (field < SMI_SIZE_FIELDS)
            columns->unit_bytes[field] = name.unit_bytes ? name.unit_bytes : MIB;
    }
}

/* Without a unit, "used" or "memory" may be a percentage, or the title of anything. */
static bool is_vague(const char *cell, const struct smi_columns *columns)
{
    if (plain_name(cell).unit_bytes)
        return false;
    return strcasecmp(cell, "used") == 0 ? !has(columns, SMI_TOTAL) : !strcasestr(cell, "used");
}

/* Whether a header without the used memory is nvidia-smi's all the same. */
static bool has_query_field(const struct csv_row *header)
{
    static const char *const fields[] = {"memory.",    "utilization.", "temperature.gpu",
                                         "power.draw", "process_name", "pci.bus_id"};

    VEC_EACH (char *const, cell, &header->cells)
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            if (starts_with(*cell, fields[i]) && !strchr(*cell, ':'))
                return true;
    return false;
}

bool smi_columns_from_csv(const char *header, struct csv_row *scratch, struct smi_columns *out)
{
    char separator = csv_separator(header);

    csv_split(scratch, header, separator);
    struct smi_columns columns = no_columns(scratch->cells.count, separator);
    place_fields(scratch, &columns);
    const char *used = csv_cell(scratch, (size_t)columns.at[SMI_USED]);
    if (!*used && !has_query_field(scratch))
        return false;
    columns.own_words = *used && !is_native(used);
    if (columns.own_words && is_vague(used, &columns))
        return false;
    if (strcasestr(used, "memory.used")) /* the GPU's, whatever process a wrapper put beside it */
        columns.at[SMI_PID] = SMI_NO_COLUMN;
    columns.kind = has(&columns, SMI_PID) ? "nvidia-smi-apps" : "nvidia-smi-csv";
    if (has(&columns, SMI_PID) ? !*used : strcasestr(used, "used_gpu_memory") != NULL)
        columns.lack =
            "a list of processes needs both pid and used_memory; log with '" SMI_LOG_APPS "'";
    else if (!*used)
        columns.lack = "this nvidia-smi log has no memory.used column (utilization.memory is how "
                       "busy the memory is, not how full); log with '" SMI_LOG_GPUS "'";
    *out = columns;
    return true;
}

bool smi_columns_from_command(const char *line, struct csv_row *scratch, struct smi_columns *out)
{
    const char *option = strstr(line, "--query-gpu");
    struct text fields = {0};

    if (!option && !(option = strstr(line, "--query-compute-apps")))
        return false;
    option += strcspn(option, "= ");
    option += strspn(option, "= '\"");
    text_append(&fields, option, strcspn(option, " '\""));
    bool found = smi_columns_from_csv(text_string(&fields), scratch, out);
    text_release(&fields);
    return found;
}

bool smi_columns_from_monitor(const char *header, struct csv_row *scratch, struct smi_columns *out)
{
    static const char others[] = " pwr gtemp sm mem enc mclk fb bar1 pviol sbecc rxpci ";
    bool is_monitor = false;

    csv_split_words(scratch, header + strspn(header, " #"), SIZE_MAX);
    struct smi_columns columns = no_columns(scratch->cells.count, ' ');
    for (size_t i = 0; i < scratch->cells.count; i++) {
        struct heading_name name = plain_name(scratch->cells.items[i]);
        int field = field_named(monitor_names, name.text);
        if (field != SMI_FIELDS)
            columns.at[field] = (int)i;
        is_monitor |= strstr(others, name.text) != NULL;
    }
    if (!is_monitor || columns.at[SMI_INDEX] != has(&columns, SMI_DATE) + has(&columns, SMI_TIME))
        return false;
    columns.kind = has(&columns, SMI_PID) ? "nvidia-smi-pmon" : "nvidia-smi-dmon";
    if (!has(&columns, SMI_USED))
        columns.lack = has(&columns, SMI_PID)
                           ? "this pmon log has no fb column (mem is how busy the memory is, not "
                             "how full); log with 'nvidia-smi pmon -s m -o DT'"
                           : "this dmon log has no fb column (mem is how busy the memory is, not "
                             "how full); log with 'nvidia-smi dmon -s m -o DT'";
    *out = columns;
    return true;
}
