subdir('lib')
subdir('feedctl')
if get_option('python') != ''
  subdir('python')
endif
