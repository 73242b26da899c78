#include <benchmark/benchmark.h>

#include "runs.h"

static std::string text(size_t size) {
  std::string made;
  for (size_t run = 0; made.size() < size; run++) made.append(1 + run % 13, 'a' + run % 26);
  return made;
}

static void BM_encode(benchmark::State &state) {
  const std::string plain = text(state.range(0));
  for (auto _ : state) benchmark::DoNotOptimize(encode(plain));
}
BENCHMARK(BM_encode)->Arg(4096)->Arg(32768);

static void BM_decode(benchmark::State &state) {
  const std::string coded = encode(text(state.range(0)));
  for (auto _ : state) benchmark::DoNotOptimize(decode(coded));
}
BENCHMARK(BM_decode)->Arg(4096);

BENCHMARK_MAIN();
