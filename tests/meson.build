subdir('bench')
if have_cuda
  subdir('cuda')
endif
subdir('numa')
subdir('unit')
