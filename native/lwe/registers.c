/* Clearing the registers that a called function may leave as it likes. The next signal or lazily bound call
 * would save them to the stack, with the last Keccak state in them. This goes by the CPU and not by the back
 * end, since libc's memcpy uses the widest registers there are. */
#include "secret.h"

/* clang-format off */
#define EACH_0_TO_15(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define EACH_16_TO_31(X) \
    X(16) X(17) X(18) X(19) X(20) X(21) X(22) X(23) X(24) X(25) X(26) X(27) X(28) X(29) X(30) X(31)

#if defined(LWE_X86_64)
#define ZERO_SSE(i) __asm__ volatile("pxor %%xmm" #i ", %%xmm" #i ::: "xmm" #i);
#define ZERO_AVX512(i) __asm__ volatile("vpxord %%xmm" #i ", %%xmm" #i ", %%xmm" #i ::: "xmm" #i);
#define ZERO_SCALAR(name) __asm__ volatile("xor %%" #name ", %%" #name ::: #name, "cc");

static __attribute__((target("avx512f,avx512vl"))) void wipe_avx512_registers(void) {
    EACH_16_TO_31(ZERO_AVX512)
}

/* Compilers and libc clear the upper parts of the first sixteen on leaving any function that used them. */
void lwe_wipe_registers(void) {
    if (__builtin_cpu_supports("avx512vl")) {
        wipe_avx512_registers();
    }
    EACH_0_TO_15(ZERO_SSE)
    ZERO_SCALAR(rax) ZERO_SCALAR(rcx) ZERO_SCALAR(rdx) ZERO_SCALAR(rsi) ZERO_SCALAR(rdi)
    ZERO_SCALAR(r8) ZERO_SCALAR(r9) ZERO_SCALAR(r10) ZERO_SCALAR(r11)
}
#elif defined(LWE_AARCH64)
#define ZERO_VECTOR(i) __asm__ volatile("movi v" #i ".16b, #0" ::: "v" #i);
#define ZERO_SCALAR(i) __asm__ volatile("mov x" #i ", xzr" ::: "x" #i);

void lwe_wipe_registers(void) {
    EACH_0_TO_15(ZERO_VECTOR)
    EACH_16_TO_31(ZERO_VECTOR)
    EACH_0_TO_15(ZERO_SCALAR)
    ZERO_SCALAR(16) ZERO_SCALAR(17) ZERO_SCALAR(18)
}
#else
/* Other CPUs have only their stack wiped. */
void lwe_wipe_registers(void) {
}
#endif
