cmake_minimum_required(VERSION 3.20)
project(slopewatch_ros NONE)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)

get_filename_component(here "${CMAKE_CURRENT_SOURCE_DIR}" REALPATH)
ament_python_install_package(${PROJECT_NAME})
install(DIRECTORY "${here}/../../../launch" DESTINATION share/${PROJECT_NAME})
install(PROGRAMS scripts/node DESTINATION lib/${PROJECT_NAME})

ament_package()
