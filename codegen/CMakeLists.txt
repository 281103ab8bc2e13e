file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(og_codegen STATIC ${sources})
og_embed(og_codegen og_loader_files FILES package/loader.mjs package/loader.d.mts)
target_link_libraries(og_codegen PUBLIC og_target og_ir og_tensorio
                      PRIVATE og_carried_runtime og_llvm Threads::Threads ${CMAKE_DL_LIBS})
