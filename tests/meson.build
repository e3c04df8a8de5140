if meson.get_external_property('emulator', []).length() > 0
  subdir('arm')
endif
subdir('bench')
if have_cuda
  subdir('cuda')
endif
subdir('faults')
subdir('numa')
subdir('unit')
subdir('fuzz') # after the unit tests, one of whose checks it uses
