"""The portable back end: WGSL shaders on Metal and Vulkan, through wgpu."""
