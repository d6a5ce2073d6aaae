# This version builds everything that isn't switched off, by one option for each family and each scheme.
set(wanted ${KEMS} ${SIGNATURES})
foreach(scheme ${KEMS} ${SIGNATURES})
    string(REGEX MATCH "^[a-z]+" family ${scheme})
    string(TOUPPER ${family} family)
    list(APPEND wanted ${family})
endforeach()

file(READ "${TREE}/.CMake/alg_support.cmake" support)
string(REGEX MATCHALL "OQS_ENABLE_(KEM|SIG)_[A-Za-z0-9_]+" options "${support}")
list(FILTER options EXCLUDE REGEX "_(avx2?|aesni)$") # these follow their scheme and the CPU
foreach(option ${options})
    string(REGEX REPLACE "^OQS_ENABLE_(KEM|SIG)_" "" name ${option})
    if(NOT name IN_LIST wanted)
        set(${option} OFF CACHE BOOL "")
    endif()
endforeach()

set(OQS_USE_OPENSSL OFF CACHE BOOL "") # it predates OpenSSL 3
set(OQS_PORTABLE_BUILD OFF CACHE BOOL "") # for SIKE's assembly
if(CMAKE_CROSSCOMPILING)
    set(OQS_USE_CPU_EXTENSIONS OFF CACHE BOOL "")
endif()
add_compile_options(-fno-strict-aliasing)

include(liboqs.cmake)
