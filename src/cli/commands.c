#include "cli/commands.h"

#include "cli/terminal.h"

#define WRITING "format output table units db "
#define READING "| smi-columns skip-damaged jobs utc-offset clock-shift gpu-map pid-map "
#define ON_RUNS "rank device verbose " WRITING READING "caption label no-notes "

static int record_command(struct invocation *invocation, struct error *err)
{
    struct record_options *options = &invocation->options.record;

    options->command = (char *const *)invocation->options.operands.items;
    options->tell = terminal_tell;
    if (!options->folder)
        return error_misuse(err, "name a folder to record into, with -o DIR");
    return record_job(options, &invocation->job_status, err);
}

const struct command commands[] = {
    {
        .heading = "Start here:",
        .name = "record",
        .operands = "-o DIR -- COMMAND...",
        .purpose = "run a job and record it, with no change to its code",
        .details = "Leaves a PyTorch snapshot for each process, nvidia-smi's logs and a CUPTI dump "
                   "in the folder. The job's output and exit status stay its own.",
        .examples = "record -o run/ -- python train.py\n"
                    "record -o run/ --steps=3 -- torchrun --nproc-per-node=8 train.py\n",
        .fewest_operands = 1,
        .most_operands = ANY_NUMBER,
        .options = "output steps seconds context stacks names max-entries dump-signal interval",
        .act = record_command,
        .runs_a_job = true,
    },
    {
        .name = "summary",
        .operands = "[RUN]",
        .purpose = "where did the memory go, and what should I do?",
        .details = "Explains nvidia-smi's figure down to PyTorch's categories, and says what is "
                   "wrong. It works with whatever was recorded, down to one pasted error message.",
        .examples = "summary run/\n"
                    "summary gpt2 --at=step:3 --rank=1\n"
                    "summary - < pasted.txt\n",
        .most_operands = 1,
        .options = "at per-rank " ON_RUNS "rules",
        .build = report_summary,
        .more_formats = "|folded",
    },
    {
        .name = "plan",
        .operands = "[RUN]",
        .purpose = "what would make it fit, and by how much?",
        .details =
            "Rewrites the recorded step as other training choices would, and replays it. "
            "With a limit it searches for recipes that fit. The changes are checkpoint, "
            "accumulate=N, fused-loss, attention=fused, eval-batch=FACTOR, shard=N, "
            "offload=optimizer, allocator=expandable, "
            "optimizer=adam-fused|adam-8bit|adafactor|momentum|sgd, precision=autocast|bf16, "
            "lora=RANK, quantize=4bit, batch=FACTOR, length=FACTOR and tokens=N. From an "
            "inference server's start-up log it predicts what the KV cache holds, with tokens=N "
            "and cache=fp8.",
        .examples = "plan run/ --gpu-memory=80GiB --gpus=4\n"
                    "plan run/ --with=checkpoint,optimizer=adam-8bit --with=shard=8\n"
                    "plan run/ --gpu-memory=24GiB --largest=length --with=lora=16,checkpoint\n"
                    "plan vllm.log --gpu-memory=80GiB --with=tokens=131072,cache=fp8\n",
        .most_operands = 1,
        .options = "with largest limit gpu-memory gpus " ON_RUNS,
        .build = report_plan,
    },
    {
        .heading = "What holds the memory?",
        .name = "top",
        .operands = "[RUN]",
        .purpose = "what holds the memory, by category, line, stack and more",
        .details =
            "Divides the requested bytes at one moment, and folds the small rest into one row.",
        .examples = "top run/ --by=category,line\n"
                    "top run/ --at=oom --by=stack --format=folded\n",
        .most_operands = 1,
        .options = "by rows at " ON_RUNS "rules",
        .build = report_top,
        .more_formats = "|folded",
    },
    {
        .name = "modules",
        .operands = "[RUN]",
        .purpose = "which module or layer holds it?",
        .details = "The model as a tree, with each module's bytes by category at one moment. Equal "
                   "layers are one row. A recording by 'record' has the modules' names; in any "
                   "other snapshot they are told from the stacks.",
        .examples = "modules run/\n"
                    "modules run/ --at=oom --depth=all -o layers.xlsx\n",
        .most_operands = 1,
        .options = "depth at " ON_RUNS "rules",
        .build = report_modules,
    },
    {
        .name = "timeline",
        .operands = "[RUN]",
        .purpose = "all sources on one clock, and each step's peak",
        .details = "A chart in the terminal and rows in the other formats, thinned so that no peak "
                   "is lost.",
        .examples = "timeline run/\n"
                    "timeline run/ --table=steps --format=csv\n"
                    "timeline run/ --format=perfetto -o memory.json\n",
        .most_operands = 1,
        .options = "points per-rank " ON_RUNS "rules",
        .build = report_timeline,
        .more_formats = "|perfetto",
    },
    {
        .name = "allocations",
        .operands = "[RUN]",
        .purpose = "every block, its category and the rule that gave it",
        .details = "With --at, only the blocks that are live at that moment.",
        .examples = "allocations run/ -o blocks.csv\n"
                    "allocations run/ --at=peak\n",
        .most_operands = 1,
        .options = "rows at " ON_RUNS "rules",
        .build = report_allocations,
    },
    {
        .heading = "What else would fit?",
        .name = "whatif",
        .operands = "[RUN]",
        .purpose = "would an allocator setting do? Use it when the job itself must not change",
        .details = "Replays the recorded requests under other settings of PyTorch's allocator, and "
                   "ranks them. Use it in place of 'plan' when much is reserved but not allocated: "
                   "'plan' changes the job, and tries only expandable segments.",
        .examples = "whatif run/\n"
                    "whatif run/ --conf=expandable_segments:True --gpu-memory=24GiB\n",
        .most_operands = 1,
        .options = "conf limit gpu-memory " ON_RUNS,
        .build = report_whatif,
    },
    {
        .name = "fit",
        .operands = "RUN RUN...",
        .purpose = "how large a batch fits? Use it when you have runs at two sizes",
        .details = "Estimates the peak at other sizes from runs of one job at two or more. Use it "
                   "in place of 'plan --largest' when one run does not show what grows, as without "
                   "stacks, or when the size is neither a batch nor a length.",
        .examples = "fit b2/ b4/ --sizes=2,4 --predict=8,16\n"
                    "fit b2/ b4/ --sizes=2,4 --gpu-memory=24GiB\n",
        .fewest_operands = 2,
        .most_operands = ANY_NUMBER,
        .options = "sizes predict limit gpu-memory " ON_RUNS,
        .build = report_fit,
        .check = report_fit_check,
        .holds_all_histories = true,
    },
    {
        .heading = "What changed, and is it within its budget?",
        .name = "diff",
        .operands = "A [B]",
        .purpose = "what changed, and which line did it?",
        .details = "Compares two runs, or two ranks, devices or moments of one: --rank, --device "
                   "and --at also take A,B.",
        .examples = "diff before/ after/\n"
                    "diff run/ --at=step:2,step:-1\n"
                    "diff main/ branch/ --fail-above=5%\n",
        .most_operands = 2,
        .options = "rows fail-above metric at " ON_RUNS "rules",
        .build = report_diff,
        .has_two_sides = true,
    },
    {
        .name = "check",
        .operands = "[RUN]",
        .purpose = "is it within its budget? A gate for CI that needs no baseline",
        .details = "Exits 3 if the peak is over --max, a finding of --fail-on is there, or the job "
                   "died. What the recording cannot decide is an error, never a pass.",
        .examples = "check run/ --max=22GiB --fail-on=leak,oom\n"
                    "check run/ --max=40GiB --metric=reserved --format=markdown\n",
        .most_operands = 1,
        .options = "max fail-on metric at " ON_RUNS "rules",
        .build = report_check,
        .check = report_check_options,
    },
    {
        .name = "trend",
        .operands = "[RUN...]",
        .purpose = "which commit made it grow?",
        .details = "The peaks of all stored runs in the order of their ingest, or of those named, "
                   "with their tags. The largest jump is marked, with the category behind it.",
        .examples = "trend\n"
                    "trend --db=history.db --metric=reserved -o trend.html\n",
        .most_operands = ANY_NUMBER,
        .options = "metric " ON_RUNS "rules",
        .build = report_trend,
        .needs_no_samples = true,
    },
    {
        .heading = "What can I show to others?",
        .name = "table",
        .operands = "[RUN...]",
        .purpose = "the memory table of a paper: a row per run, a column per category",
        .details = "Shows all stored runs unless some are named. At the peak the categories add up "
                   "to it; --at=each shows each at its own maximum, as papers do.",
        .examples = "table\n"
                    "table --format=xlsx\n"
                    "table adamw/ sgd/ --at=each --columns=parameters,gradients -o table.tex\n",
        .most_operands = ANY_NUMBER,
        .options = "at columns against per-rank tags row-names " ON_RUNS "rules",
        .build = report_table,
        .needs_no_samples = true,
    },
    {
        .name = "report",
        .operands = "[RUN...]",
        .purpose = "all of it, as one HTML page or one workbook",
        .details = "The page shows every tensor at any moment, and works offline. With two runs "
                   "it includes their diff; with more, their table. The options of 'plan' choose "
                   "its recipes.",
        .examples = "report run/ -o report.html\n"
                    "report run/ --gpu-memory=80GiB --gpus=4\n"
                    "report before/ after/ -o change.xlsx\n",
        .most_operands = ANY_NUMBER,
        .options = "at points rows row-names with largest limit gpu-memory gpus " ON_RUNS "rules",
        .build = report_everything,
        .more_formats = "|folded|perfetto",
        .default_format = "html",
    },
    {
        .heading = "What have I stored?",
        .name = "ingest",
        .operands = "PATH...",
        .purpose = "keep recordings in the store, for instant answers",
        .details = "Each folder, or loose file, becomes a run named after it. New files are added "
                   "to a run, the same files change nothing, and changed files are refused. "
                   "Another store adds its runs.",
        .examples = "ingest run/\n"
                    "ingest runs/*/\n"
                    "ingest snapshot.pickle gpu.csv --name=baseline\n",
        .fewest_operands = 1,
        .most_operands = ANY_NUMBER,
        .options = "name tag replace " WRITING READING,
        .act = ingest_paths,
    },
    {
        .name = "runs",
        .operands = "",
        .purpose = "list the stored runs",
        .examples = "runs\n",
        .options = WRITING,
        .act = list_runs,
    },
    {
        .name = "remove",
        .operands = "RUN...",
        .purpose = "take runs out of the store",
        .details = "The files that they were read from stay.",
        .examples = "remove baseline\n",
        .fewest_operands = 1,
        .most_operands = ANY_NUMBER,
        .options = WRITING,
        .act = remove_runs,
    },
    {
        .name = "query",
        .operands = "[SQL [RUN...]]",
        .purpose = "ask anything, in read-only SQL",
        .details = "It asks the runs that are named, or else the whole store. Without SQL it lists "
                   "the views and their columns.",
        .examples = "query \"SELECT line, count(*) FROM allocations GROUP BY 1 ORDER BY 2 DESC\"\n"
                    "query \"SELECT * FROM settings\" run/\n",
        .most_operands = ANY_NUMBER,
        .options = WRITING READING,
        .act = run_query,
    },
    {0},
};
