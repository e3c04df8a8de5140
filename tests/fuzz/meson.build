# Each has a file in targets/, and seeds in seeds.py. The number is how many inputs CI tries.
fuzz_targets = {
  'arrow': 3000,
  'config': 10000,
  'file_list': 1000,
  'jpeg': 2000,
  'manifest': 2000,
  'mds': 2000,
  'media': 2000,
  'npy': 3000,
  'parquet': 1000,
  'protocol': 3000,
  'renderer': 2000,
  'tar': 1000,
  'tokens': 3000,
}

fuzz_needs = [engine, supervisor]
if have_fetcher
  fuzz_targets += {'replies': 10000}
endif
fuzz_support = static_library('fuzz', 'dataset.c', 'fuzz.c', dependencies: fuzz_needs)
foreach name, runs : fuzz_targets
  needs = fuzz_needs + (name == 'replies' ? [fetcher] : [])
  # In every build, so that a change that breaks a target shows at once.
  target = static_library('fuzz_' + name, 'targets' / name + '.c', dependencies: needs)
  if get_option('fuzzers')
    fuzzer = executable(
      'fuzz_' + name,
      link_whole: target,
      link_with: [fuzz_support, baseline_check],
      link_args: '-fsanitize=fuzzer',
      dependencies: needs,
    )
    test(
      'fuzz_' + name,
      find_program('run.py'),
      args: ['--runs', runs.to_string(), fuzzer],
      suite: 'fuzz',
    )
  endif
endforeach
