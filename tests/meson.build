subdir('bench')
subdir('unit')
