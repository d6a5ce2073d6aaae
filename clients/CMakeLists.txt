add_executable(
  s_timer
  s_timer/classic.c
  s_timer/drivers.c
  s_timer/line_protocol.c
  s_timer/main.c
  s_timer/command/chromium.c
  s_timer/command/driver.c
  s_timer/command/openings.c
  s_timer/command/tap.c
  s_timer/core/attempt.c
  s_timer/core/fields.c
  s_timer/core/heartbeat.c
  s_timer/core/loop.c
  s_timer/core/sample.c
  s_timer/core/stretch.c
  s_timer/replay/driver.c
  s_timer/replay/script.c
  s_timer/replay/server.c
  s_timer/tcp/tcp.c
  s_timer/tls/driver.c
  s_timer/tls/exchange.c
  s_timer/tls/chain_keys.c
  s_timer/tls/client_hello.c
  s_timer/tls/handshake.c
  s_timer/tls/http.c
  s_timer/tls/merkle.c
  s_timer/tls/ocsp.c
  s_timer/tls/server_hello.c
  s_timer/tls/suite.c)
target_include_directories(s_timer PRIVATE s_timer . ../netns)
target_compile_definitions(s_timer PRIVATE _GNU_SOURCE)
target_link_libraries(s_timer PRIVATE pqtestbed_provider lwe OpenSSL::SSL OpenSSL::Crypto pthread ${CMAKE_DL_LIBS})
# For the drivers that are built later, as a module: s_timer/quic.
set_target_properties(s_timer PROPERTIES ENABLE_EXPORTS ON)

add_executable(pqtestbed-supervise supervise/main.c supervise/job.c)
target_compile_definitions(pqtestbed-supervise PRIVATE _GNU_SOURCE)

add_library(flight_recorder MODULE flight_recorder.c)
target_compile_definitions(flight_recorder PRIVATE _GNU_SOURCE)
set_target_properties(flight_recorder PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)

install(TARGETS s_timer pqtestbed-supervise RUNTIME DESTINATION bin)
install(TARGETS flight_recorder LIBRARY DESTINATION lib)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/primitives/CMakeLists.txt")
  add_subdirectory(primitives)
endif()
