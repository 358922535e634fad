find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(cpu)
