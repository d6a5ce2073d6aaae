# s_timer's QUIC drivers, as a module that uses s_timer's own functions and libssl. See toolchain/quic.py.
#   LIBRARIES  where native/quic installed ngtcp2 and nghttp3
cmake_minimum_required(VERSION 3.22)
project(quic_drivers C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
find_package(OpenSSL 3.5 REQUIRED)

add_library(quic MODULE crypto.c driver.c flights.c http3.c protection.c session.c)
set_target_properties(quic PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_compile_definitions(quic PRIVATE _GNU_SOURCE NGTCP2_STATICLIB NGHTTP3_STATICLIB)
target_compile_options(quic PRIVATE -Wall -Wextra)
target_include_directories(quic PRIVATE ..)
target_include_directories(quic SYSTEM PRIVATE "${LIBRARIES}/include" "${OPENSSL_INCLUDE_DIR}")
target_link_libraries(quic PRIVATE "${LIBRARIES}/lib/libngtcp2.a" "${LIBRARIES}/lib/libnghttp3.a")
install(TARGETS quic LIBRARY DESTINATION lib)
