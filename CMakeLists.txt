# The pip build: compiles the messages against the ROS wheels. colcon builds from ros2_ws instead.
cmake_minimum_required(VERSION 3.20)
project(slopewatch_wheel C CXX)

set(Python3_EXECUTABLE "${Python_EXECUTABLE}")
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
    "import ament_package, pathlib; print(pathlib.Path(ament_package.__file__).parents[4], end='')"
  OUTPUT_VARIABLE ros_prefix
  COMMAND_ERROR_IS_FATAL ANY)
list(PREPEND CMAKE_PREFIX_PATH "${ros_prefix}")
set(ENV{AMENT_PREFIX_PATH} "${ros_prefix}")

set(BUILD_TESTING OFF CACHE BOOL "")
set(CMAKE_PROJECT_INCLUDE "${CMAKE_CURRENT_SOURCE_DIR}/cmake/ros_wheels.cmake")
add_subdirectory(ros2_ws/src/slopewatch_msgs)

# What `ros2 launch slopewatch_ros ...` looks for under a prefix.
file(TOUCH "${CMAKE_BINARY_DIR}/slopewatch_ros")
install(FILES "${CMAKE_BINARY_DIR}/slopewatch_ros" DESTINATION share/ament_index/resource_index/packages)
install(DIRECTORY launch DESTINATION share/slopewatch_ros FILES_MATCHING PATTERN "*.launch.py")
install(PROGRAMS ros2_ws/src/slopewatch_ros/scripts/node DESTINATION lib/slopewatch_ros)
