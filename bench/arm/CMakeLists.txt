add_library(sm4d_twelve_blocks STATIC twelve_blocks.cc)
target_link_libraries(sm4d_twelve_blocks PUBLIC sm4::sm4)

# Static, so that a trace's addresses are those of the disassembly.
add_executable(arm_trace EXCLUDE_FROM_ALL trace.cc)
target_link_libraries(arm_trace PRIVATE sm4d_twelve_blocks)
target_link_options(arm_trace PRIVATE -static)
