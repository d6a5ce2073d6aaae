add_executable(
  s_timer
  s_timer/attempt.c
  s_timer/classic.c
  s_timer/driven.c
  s_timer/http.c
  s_timer/live.c
  s_timer/loop.c
  s_timer/main.c
  s_timer/replay_server.c
  s_timer/sample.c
  s_timer/script.c
  s_timer/suite.c)
target_compile_definitions(s_timer PRIVATE _GNU_SOURCE)
target_link_libraries(s_timer PRIVATE pqtestbed_provider lwe OpenSSL::SSL OpenSSL::Crypto)

add_library(flight_recorder MODULE flight_recorder.c)
target_compile_definitions(flight_recorder PRIVATE _GNU_SOURCE)
set_target_properties(flight_recorder PROPERTIES PREFIX "" C_VISIBILITY_PRESET default)

install(TARGETS s_timer RUNTIME DESTINATION bin)
install(TARGETS flight_recorder LIBRARY DESTINATION lib)

if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/primitives/CMakeLists.txt")
  add_subdirectory(primitives)
endif()
