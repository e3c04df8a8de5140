check = dependency('check')
unit = declare_dependency(
  link_with: static_library('unit', 'main.c', dependencies: [check, common]),
  dependencies: [check, common],
)

subdir('client')
subdir('daemon')
subdir('decode')
subdir('transform')
