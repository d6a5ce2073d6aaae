# nginx with HTTP/3, and ngtcp2 and nghttp3 for s_timer. See toolchain/quic.py.
#   NGINX, NGTCP2, NGHTTP3            their sources, patched. nginx's own configuration writes to the first.
#   NGTCP2_VERSION, NGHTTP3_VERSION
cmake_minimum_required(VERSION 3.22)
project(quic_stack C)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_FLAGS_RELEASE "-O2 -DNDEBUG")
find_package(OpenSSL 3.5 REQUIRED)
cmake_path(GET OPENSSL_CRYPTO_LIBRARY PARENT_PATH openssl_libraries)

function(add_quic_library name tree PACKAGE_VERSION)
    set(PACKAGE_VERSION_NUM 0)
    configure_file("${tree}/lib/includes/${name}/version.h.in" "include/${name}/version.h")
    file(GLOB_RECURSE sources "${tree}/lib/*.c")
    add_library(${name} STATIC ${sources})
    set_target_properties(${name} PROPERTIES C_VISIBILITY_PRESET hidden)
    string(TOUPPER ${name} upper)
    target_compile_definitions(${name} PRIVATE ${upper}_STATICLIB _GNU_SOURCE HAVE_ARPA_INET_H HAVE_NETINET_IN_H
        HAVE_UNISTD_H HAVE_ENDIAN_H HAVE_BYTESWAP_H HAVE_DECL_BE64TOH=1 HAVE_DECL_BSWAP_64=1 HAVE_EXPLICIT_BZERO)
    target_include_directories(${name} PRIVATE "${tree}/lib" "${tree}/lib/includes" "${CMAKE_BINARY_DIR}/include")
    install(TARGETS ${name} ARCHIVE DESTINATION lib)
    install(FILES "${tree}/lib/includes/${name}/${name}.h" "${CMAKE_BINARY_DIR}/include/${name}/version.h"
        DESTINATION include/${name})
endfunction()

add_quic_library(nghttp3 "${NGHTTP3}" ${NGHTTP3_VERSION})
add_quic_library(ngtcp2 "${NGTCP2}" ${NGTCP2_VERSION})
# The half of its TLS glue that is the same for every TLS library. s_timer/quic has the other.
target_sources(ngtcp2 PRIVATE "${NGTCP2}/crypto/shared.c")
target_include_directories(ngtcp2 PRIVATE "${NGTCP2}/crypto/includes")
install(FILES "${NGTCP2}/crypto/includes/ngtcp2/ngtcp2_crypto.h" DESTINATION include/ngtcp2)
install(FILES "${NGTCP2}/crypto/shared.h" DESTINATION include)

# Those that need another library or another server.
set(left_out gzip rewrite proxy fastcgi uwsgi scgi grpc memcached upstream_zone ssi)
list(TRANSFORM left_out REPLACE "(.+)" "--without-http_\\1_module")
if(NOT EXISTS "${NGINX}/objs/Makefile")
    # By links, because its scripts would split a path at its spaces.
    file(CREATE_LINK "${OPENSSL_INCLUDE_DIR}" "${NGINX}/openssl-include" SYMBOLIC)
    file(CREATE_LINK "${openssl_libraries}" "${NGINX}/openssl-lib" SYMBOLIC)
    execute_process(
        COMMAND sh auto/configure --with-http_ssl_module --with-http_v3_module --without-pcre --without-http-cache
            ${left_out} --with-cc-opt=-Iopenssl-include "--with-ld-opt=-Lopenssl-lib -Wl,-rpath,openssl-lib"
        WORKING_DIRECTORY "${NGINX}" OUTPUT_QUIET COMMAND_ERROR_IS_FATAL ANY)
endif()
# Its Makefile has the list of sources. Ninja builds them, so that `make` is not needed.
file(READ "${NGINX}/objs/Makefile" makefile)
string(REGEX MATCHALL "(src|objs)/[a-z0-9_/]+\\.c" sources "${makefile}")
list(REMOVE_DUPLICATES sources)
list(TRANSFORM sources PREPEND "${NGINX}/")
set(folders objs src/core src/event src/event/modules src/event/quic src/os/unix src/http src/http/modules src/http/v3)
list(TRANSFORM folders PREPEND "${NGINX}/")
string(REGEX MATCHALL "-l(crypt|dl|pthread|rt) " system_libraries "${makefile}")
list(TRANSFORM system_libraries STRIP)

add_executable(nginx ${sources})
target_include_directories(nginx PRIVATE ${folders})
target_link_libraries(nginx PRIVATE OpenSSL::SSL OpenSSL::Crypto ${system_libraries})
# As in native/CMakeLists.txt.
target_link_options(nginx PRIVATE LINKER:--disable-new-dtags)
set_target_properties(nginx PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;${openssl_libraries}")
install(TARGETS nginx RUNTIME DESTINATION bin)
