# What liboqs 0.4 and 0.13 have in common: their own CMake project, and the API that liboqs.c uses.
set(OQS_BUILD_ONLY_LIB ON CACHE BOOL "")
add_compile_options(${LENIENT})
add_subdirectory("${TREE}" liboqs EXCLUDE_FROM_ALL)

# Its hashes and ciphers take longer to compile than most of its schemes. So a build with no schemes makes
# an archive of them, which the others are given as COMMON.
get_target_property(objects oqs SOURCES)
list(FILTER objects INCLUDE REGEX TARGET_OBJECTS)
set(common_objects ":(common>|xkcp_)")
if(NOT KEMS AND NOT SIGNATURES)
    list(FILTER objects INCLUDE REGEX ${common_objects})
    add_library(shared_code STATIC ${objects})
    set_target_properties(shared_code PROPERTIES OUTPUT_NAME common LINKER_LANGUAGE C)
    install(TARGETS shared_code DESTINATION .)
    return()
endif()
list(FILTER objects EXCLUDE REGEX ${common_objects})
add_library(upstream STATIC ${objects})
set_target_properties(upstream PROPERTIES LINKER_LANGUAGE C)
target_include_directories(upstream SYSTEM INTERFACE "${CMAKE_CURRENT_BINARY_DIR}/liboqs/include")
target_link_libraries(upstream INTERFACE "${COMMON}" OpenSSL::Crypto)

list(TRANSFORM KEMS REPLACE ".+" "KEM(\\0)")
list(TRANSFORM SIGNATURES REPLACE ".+" "SIG(\\0)")
string(JOIN " " schemes ${KEMS} ${SIGNATURES})
add_adapter(liboqs.c "SCHEMES=${schemes}")
