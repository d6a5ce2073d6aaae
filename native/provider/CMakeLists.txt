# A process may hold several copies of this code: ours and one in each user's provider.
set(CMAKE_C_VISIBILITY_PRESET hidden)

# What any provider of a table needs.
add_library(provider_core OBJECT
    capabilities.c constructors.c context.c decoder.c encoder.c half_openssl.c half_scheme.c kem.c key.c
    keymgmt.c recipe.c signature.c start.c)
target_link_libraries(provider_core PUBLIC OpenSSL::Crypto)

# The testbed's provider, to build into a program. Its users see provider.h and no other header.
add_library(pqtestbed_provider STATIC provider.c modelled.c $<TARGET_OBJECTS:provider_core>)
configure_file(provider.h include/provider.h COPYONLY)
target_include_directories(pqtestbed_provider INTERFACE "${CMAKE_CURRENT_BINARY_DIR}/include")
target_compile_definitions(pqtestbed_provider PRIVATE
    "DEFAULT_ADAPTERS=\"${CMAKE_INSTALL_PREFIX}/lib/adapters/latest\"")
target_link_libraries(pqtestbed_provider PUBLIC OpenSSL::Crypto lwe ${CMAKE_DL_LIBS})

# The same as a module.
add_library(pqtestbed_module MODULE module.c)
target_link_libraries(pqtestbed_module PRIVATE pqtestbed_provider)
set_target_properties(pqtestbed_module PROPERTIES OUTPUT_NAME pqtestbed PREFIX "" C_VISIBILITY_PRESET default)
install(TARGETS pqtestbed_module DESTINATION lib/ossl-modules)

# For a user's own KEM.
add_library(pqtestbed_kem STATIC pqtestbed_kem.c $<TARGET_OBJECTS:provider_core>)
target_link_libraries(pqtestbed_kem PRIVATE OpenSSL::Crypto)
install(TARGETS pqtestbed_kem DESTINATION lib)
install(FILES pqtestbed_kem.h DESTINATION include)
install(FILES ../example/toykem.c DESTINATION share/pqtestbed)

# For finding out whether a user's provider clashes with ours.
add_executable(provider_offers offers.c)
target_link_libraries(provider_offers PRIVATE OpenSSL::Crypto)
install(TARGETS provider_offers RUNTIME DESTINATION bin)
