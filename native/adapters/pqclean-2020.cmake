# PQClean has no build of its own to borrow. These schemes come in portable C only.
if(KEMS)
    set(folder "${TREE}/crypto_kem/${KEMS}/clean")
    target_compile_definitions(adapter PRIVATE IS_KEM)
else()
    set(folder "${TREE}/crypto_sign/${SIGNATURES}/clean")
endif()
string(REPLACE "-" "" namespace "${KEMS}${SIGNATURES}")
string(TOUPPER "PQCLEAN_${namespace}_CLEAN_" namespace)

file(GLOB sources "${folder}/*.c")
add_library(upstream STATIC ${sources} "${TREE}/common/fips202.c" "${TREE}/common/sp800-185.c")
target_include_directories(upstream SYSTEM PUBLIC "${folder}" "${TREE}/common")
target_compile_options(upstream PRIVATE ${LENIENT} -march=native)

target_sources(adapter PRIVATE pqclean.c)
target_compile_definitions(adapter PRIVATE NAMESPACE=${namespace} "NAME=\"${KEMS}${SIGNATURES}\"")
target_link_libraries(adapter PRIVATE upstream)
