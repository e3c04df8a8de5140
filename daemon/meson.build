# All that a stage may use. Stages know nothing of each other, sockets, rings or protobuf.
stage = declare_dependency(include_directories: '.', dependencies: common)

subdir('order')
subdir('decode')
subdir('transform')
