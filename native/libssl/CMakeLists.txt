# OpenSSL's libssl alone, with its compressors, for the pinned libcrypto. See toolchain/compression.py.
#   TREE         OpenSSL's sources, patched
#   STACK        the prefix of that libcrypto and its headers
#   COMPRESSORS  the prefix of zlib, brotli and zstd
cmake_minimum_required(VERSION 3.22)
project(libssl C)

function(replace_in file pattern replacement)
    file(READ "${file}" before)
    string(REGEX REPLACE "${pattern}" "${replacement}" after "${before}")
    if(before STREQUAL after)
        message(FATAL_ERROR "${file} has no ${pattern}")
    endif()
    file(WRITE "${file}" "${after}")
endfunction()

# The sources have only templates for these headers, and it takes perl to fill them in.
file(COPY "${STACK}/include/openssl" DESTINATION include)
replace_in("${CMAKE_BINARY_DIR}/include/openssl/configuration.h"
    "# *define OPENSSL_NO_(ZLIB|BROTLI|ZSTD|COMP_ALG)\n" "")

# nginx asks for each symbol in its version.
file(STRINGS "${TREE}/util/libssl.num" exports REGEX "\tEXIST:")
foreach(line IN LISTS exports)
    string(REGEX MATCH "^([A-Za-z0-9_]+)[ \t]+[0-9]+\t([0-9_]+)" _ "${line}")
    string(REPLACE _ . version "${CMAKE_MATCH_2}")
    list(APPEND versions ${version})
    string(APPEND symbols_${version} "${CMAKE_MATCH_1}; ")
endforeach()
list(REMOVE_DUPLICATES versions)
foreach(version IN LISTS versions)
    string(APPEND script "OPENSSL_${version} { global: ${symbols_${version}} local: *; };\n")
endforeach()
file(WRITE "${CMAKE_BINARY_DIR}/libssl.map" "${script}")

file(GLOB_RECURSE sources "${TREE}/ssl/*.c")
list(FILTER sources EXCLUDE REGEX "ktls_meth.c$")
# libcrypto keeps these to itself.
foreach(name packet quic_vlint time getenv ctype hashtable/hashfunc siphash/siphash
        thread/arch thread/arch/thread_posix comp/c_zlib comp/c_brotli comp/c_zstd)
    list(APPEND sources "${TREE}/crypto/${name}.c")
endforeach()

add_library(ssl SHARED ${sources})
target_include_directories(ssl PRIVATE
    "${CMAKE_BINARY_DIR}/include" "${TREE}" "${TREE}/include" "${COMPRESSORS}/include")
target_compile_definitions(ssl PRIVATE OPENSSL_BUILDING_OPENSSL OPENSSL_PIC)
target_link_directories(ssl PRIVATE "${COMPRESSORS}/lib")
target_link_libraries(ssl PRIVATE "${STACK}/lib/libcrypto.so" z brotlienc brotlidec zstd pthread)
target_link_options(ssl PRIVATE
    "LINKER:--version-script=${CMAKE_BINARY_DIR}/libssl.map,--undefined-version,--no-undefined"
    LINKER:-Bsymbolic,--disable-new-dtags
    # Only the compressors' filter BIOs name these two, and libssl makes none.
    LINKER:--defsym=bread_conv=0,--defsym=bwrite_conv=0)
set_target_properties(ssl PROPERTIES SOVERSION 3 INSTALL_RPATH "${STACK}/lib;${COMPRESSORS}/lib")
install(TARGETS ssl LIBRARY DESTINATION lib)
