add_executable(primitives_timer cycles.c key_exchange.c main.c report.c scheme.c signature.c stopwatch.c)
target_compile_definitions(primitives_timer PRIVATE _GNU_SOURCE)
target_link_libraries(primitives_timer PRIVATE pqtestbed_provider lwe OpenSSL::Crypto m)
install(TARGETS primitives_timer RUNTIME DESTINATION bin)
