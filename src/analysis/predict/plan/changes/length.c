/* Longer or shorter sequences, or images and patches of another volume. `length` takes a factor and
 * `tokens` the length itself. In generation it is that of the prompt, with which the cache grows.
 */
#include "analysis/predict/plan/change.h"

void apply_length(struct schedule *schedule, double factor, unsigned effects)
{
    int direction = factor > 1 ? schedule->lean : -schedule->lean;

    (void)effects;
    VEC_EACH (struct tensor, tensor, &schedule->tensors) {
        int power = tensor->length_power;
        if (tensor->doubted & HAS_LENGTH_POWER)
            power = direction > 0 ? power + 1 : power;
        if ((tensor->doubted & (IS_BATCHED | IS_SCORES)) && direction < 0)
            power = (int)larger(power - 1, 0);
        tensor_scale(schedule, tensor, pow(factor, (double)smaller(power, 2)));
    }
}

void apply_tokens(struct schedule *schedule, double tokens, unsigned effects)
{
    apply_length(schedule, tokens / fmax((double)schedule->job.length.value, 1), effects);
}
