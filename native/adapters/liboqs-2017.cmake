# This version is built with autotools, which users need not have. So we name one exchange's files ourselves.
set(src "${TREE}/src")
set(folder "${src}/kex_${KEMS}")
file(GLOB headers "${src}/common/*.h" "${src}/crypto/*/*.h" "${src}/kex/kex.h" "${folder}/kex_*.h")
file(COPY ${headers} DESTINATION include/oqs)

if(KEMS STREQUAL rlwe_newhope)
    set(sources "${folder}/kex_rlwe_newhope.c") # which includes the others
else()
    file(GLOB sources "${folder}/*.c")
    list(FILTER sources EXCLUDE REGEX "_(simd|indices_32|indices_64)\\.c$") # NTRU's, unused by liboqs too
endif()

add_library(upstream STATIC ${sources} "${src}/common/common.c" "${src}/crypto/rand/rand.c"
    "${src}/crypto/rand_urandom_chacha20/rand_urandom_chacha20.c" "${src}/crypto/sha3/sha3.c")
target_include_directories(upstream SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}/include" PRIVATE "${folder}")
target_compile_definitions(upstream PRIVATE CONSTANT_TIME)
target_compile_options(upstream PRIVATE ${LENIENT} -std=gnu11 -fno-strict-aliasing -ffunction-sections)

if(KEMS STREQUAL sidh_cln16 AND CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_sources(upstream PRIVATE "${folder}/AMD64/fp_x64.c" "${folder}/AMD64/fp_x64_asm.S")
    target_compile_definitions(upstream PRIVATE SIDH_ASM)
elseif(KEMS STREQUAL sidh_cln16)
    target_sources(upstream PRIVATE "${folder}/generic/fp_generic.c")
endif()

string(TOUPPER ${KEMS} exchange)
add_adapter(liboqs_2017.c IS_${exchange} "NAME=\"${KEMS}\"")
