# `opgraph explain` and `opgraph bench`, which are part of the command and not of the library.
file(GLOB inspect_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(opgraph PRIVATE ${inspect_sources})
target_link_libraries(opgraph PRIVATE og_jansson)
og_embed(opgraph og_report_page FILES inspect/report.html inspect/report.css inspect/report.js)
