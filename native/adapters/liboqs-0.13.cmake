list(TRANSFORM KEMS PREPEND KEM_ OUTPUT_VARIABLE kems)
list(TRANSFORM SIGNATURES PREPEND SIG_ OUTPUT_VARIABLE signatures)
set(wanted ${kems} ${signatures})
set(OQS_MINIMAL_BUILD "${wanted}" CACHE STRING "")
if(KEMS MATCHES hqc)
    set(OQS_ENABLE_KEM_HQC ON CACHE BOOL "")
endif()

# For this CPU: the portable build's SHAKE is half as fast.
if(NOT CMAKE_CROSSCOMPILING)
    set(OQS_DIST_BUILD OFF CACHE BOOL "")
    set(OQS_OPT_TARGET native CACHE STRING "")
endif()

include(liboqs.cmake)
