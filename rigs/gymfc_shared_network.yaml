format: 1
description: GymFC where user namespaces are not allowed. Gazebo then listens on every interface.
rig: gymfc
shared_network: true
