# The scan in Nav2's local costmap, for a camera 1 m above the ground. Merge it into your own
# parameters, and multiply the ranges by your camera's height. docs/nav2.md gives the reasons.
local_costmap:
  local_costmap:
    ros__parameters:
      # This replaces your list, so name your own layers; voxel_layer is nav2_bringup's lidar.
      plugins: [voxel_layer, pano_layer, inflation_layer]
      width: 12  # metres, as an integer; twice obstacle_max_range
      height: 12
      pano_layer:
        plugin: nav2_costmap_2d::ObstacleLayer
        combination_method: 1  # never clears another layer's obstacles
        min_obstacle_height: -10000.0  # heights are in the costmap's frame, where a hill counts
        max_obstacle_height: 10000.0
        observation_sources: pano
        pano:
          topic: /pano/scan
          data_type: LaserScan
          marking: true
          clearing: true
          inf_is_valid: true
          min_obstacle_height: -10000.0
          max_obstacle_height: 10000.0
          expected_update_rate: 0.5  # seconds; when scans stop, so does the controller
          obstacle_min_range: 0.0
          obstacle_max_range: 6.0
          raytrace_min_range: 1.0  # covers the ring that the camera does not see
          raytrace_max_range: 6.5
