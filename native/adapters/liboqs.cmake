# What liboqs 0.4 and 0.13 have in common: their own CMake project, and the API that liboqs.c uses.
set(OQS_BUILD_ONLY_LIB ON CACHE BOOL "")
add_compile_options(${LENIENT})
add_subdirectory("${TREE}" liboqs EXCLUDE_FROM_ALL)

list(TRANSFORM KEMS REPLACE ".+" "KEM(\\0)")
list(TRANSFORM SIGNATURES REPLACE ".+" "SIG(\\0)")
string(JOIN " " schemes ${KEMS} ${SIGNATURES})

target_sources(adapter PRIVATE liboqs.c)
target_compile_definitions(adapter PRIVATE "SCHEMES=${schemes}")
target_include_directories(adapter SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/liboqs/include")
target_link_libraries(adapter PRIVATE oqs)
