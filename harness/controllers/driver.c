/* Steps a batch of aircraft through a user's policy.h. c.py defines the macros. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "policy.h"

/* The harness read these from the text of policy.h, and the compiler must see the same. */
#ifndef POLICY_LOOP_HZ
#define POLICY_LOOP_HZ 0
#endif
#ifndef POLICY_YAW_REVERSED
#define POLICY_YAW_REVERSED 0
#endif
_Static_assert((int)(POLICY_LOOP_HZ) == HARNESS_LOOP_HZ,
               "define POLICY_LOOP_HZ in policy.h itself, outside any #if");
_Static_assert(!!(int)(POLICY_YAW_REVERSED) == HARNESS_YAW_REVERSED,
               "define POLICY_YAW_REVERSED in policy.h itself, outside any #if");

#define EXPORTED __attribute__((visibility("default")))

typedef struct harness_batch {
    int64_t rows;
    volatile int64_t *row; /* the one being stepped, so that a crash can be placed */
    char *memory;          /* for rows + 2 policies: one is flown alone, and one allows aligning */
    float **signals;       /* the inputs, then the outputs; each has rows + 1 rows */
    void (*step_alone)(const struct harness_batch *, int64_t); /* in a second copy of the library */
} harness_batch;

static const int harness_widths[SIGNALS] = {WIDTHS};

static policy_t *harness_policy(const harness_batch *batch, int64_t row) {
    const uintptr_t alignment = __alignof__(policy_t);
    return (policy_t *)(((uintptr_t)batch->memory + alignment - 1) & -alignment) + row;
}

EXPORTED int harness_policy_size(void) { return sizeof(policy_t); }

EXPORTED void harness_reset(const harness_batch *batch, int first, int end) {
    for (int row = first; row < end; ++row) {
        policy_reset(harness_policy(batch, row));
    }
}

/* An output that is refused, or left unwritten, is NaN, which loses the episode. */
EXPORTED void harness_step_row(const harness_batch *batch, int64_t row) {
    float *const *signals = batch->signals;
    float *output = signals[OUTPUT] + harness_widths[OUTPUT] * row;
    for (int i = 0; i < harness_widths[OUTPUT]; ++i) {
        output[i] = NAN;
    }
    if (!policy_step(harness_policy(batch, row), ARGUMENTS)) {
        output[0] = NAN;
    }
}

/* The last aircraft also flies alone. If the two differ, state is leaking between aircraft. */
EXPORTED int harness_step(const harness_batch *batch) {
    const int64_t rows = batch->rows;
    for (int i = 0; i < OUTPUT; ++i) {
        float *alone = batch->signals[i] + harness_widths[i] * rows;
        memcpy(alone, alone - harness_widths[i], harness_widths[i] * sizeof(float));
    }
    for (int64_t row = 0; row < rows; ++row) {
        *batch->row = row;
        harness_step_row(batch, row);
    }
    batch->step_alone(batch, rows);
    *batch->row = -1;
    const int width = harness_widths[OUTPUT];
    const float *alone = batch->signals[OUTPUT] + width * rows;
    return memcmp(alone, alone - width, width * sizeof(float)) == 0;
}
