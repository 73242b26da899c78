/* Prints the features of the CPU that qemu emulates, as /proc/cpuinfo would name them. */
#include <stdio.h>
#include <sys/auxv.h>

int main(void) {
#ifdef __x86_64__
#define SHOW(feature, flag) if (__builtin_cpu_supports(feature)) printf(flag " ")
  SHOW("sse4.2", "sse4_2"); SHOW("avx", "avx"); SHOW("avx2", "avx2"); SHOW("fma", "fma f16c");
  SHOW("avx512f", "avx512f"); SHOW("avx512bw", "avx512bw");
#elif defined(__arm__)
  if (getauxval(AT_HWCAP) >> 12 & 1) printf("neon");
#endif
  printf("\n%lu %lu\n", getauxval(AT_HWCAP), getauxval(AT_HWCAP2));
}
