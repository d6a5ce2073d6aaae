add_library(pqtestbed_provider STATIC provider.c)
target_include_directories(pqtestbed_provider PUBLIC .)
target_link_libraries(pqtestbed_provider PUBLIC OpenSSL::Crypto)

add_library(pqtestbed_module MODULE module.c)
target_link_libraries(pqtestbed_module PRIVATE pqtestbed_provider)
set_target_properties(pqtestbed_module PROPERTIES OUTPUT_NAME pqtestbed PREFIX "")
install(TARGETS pqtestbed_module DESTINATION lib/ossl-modules)
