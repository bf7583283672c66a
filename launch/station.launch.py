"""A station with one process per node: ros2 launch slopewatch_ros station.launch.py site:=SITE"""

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node

from slopewatch_ros.launching import station_processes


def nodes(context):
    return [
        Node(
            package="slopewatch_ros",
            executable="node",
            exec_name=role,
            arguments=arguments,
            output="screen",
            respawn=True,
            respawn_delay=0.5,
        )
        for role, arguments in station_processes(context.launch_configurations["site"]).items()
    ]


def generate_launch_description():
    site = DeclareLaunchArgument("site", description="The site file.")
    return LaunchDescription([site, OpaqueFunction(function=nodes)])
