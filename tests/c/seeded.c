/* Runs the fuzz target on seeded random bytes, for compilers and machines without libFuzzer. */
#define _DEFAULT_SOURCE
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "trial.h"

static uint64_t seed;

/* The process is ending either way, so stdio is worth the risk. */
static void report_seed(int signal_number) {
  // NOLINTNEXTLINE(bugprone-signal-handler)
  fprintf(stderr, "seed %" PRIu64 " failed in %s: %s\n", seed, trial.op, trial.log);
  _Exit(128 + signal_number);
}

int main(int count, char **words) {
  if (count != 3) {
    fprintf(stderr, "usage: %s FIRST_SEED TRIALS\n", words[0]);
    return 2;
  }
  signal(SIGABRT, report_seed);
  uint64_t first = strtoull(words[1], NULL, 10), trials = strtoull(words[2], NULL, 10);
  for (seed = first; seed < first + trials; seed++) {
    uint8_t bytes[512];
    uint64_t state = seed;
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = (uint8_t)next_random(&state);
    LLVMFuzzerTestOneInput(bytes, sizeof bytes);
  }
  print_totals();
  return 0;
}
