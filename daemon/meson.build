# All that a stage may use. Stages know nothing of each other, sockets, rings or protobuf.
stage = declare_dependency(include_directories: '.', dependencies: common)
rootfs = declare_dependency(link_with: static_library('rootfs', 'rootfs.c', dependencies: common))

subdir('order')
subdir('source')
subdir('storage')
subdir('decode')
subdir('transform')
