tune_choice = files('choice.c')
tune = tune_choice + files(
  'baseline.c',
  'bench.c',
  'document.c',
  'faults.c',
  'plan.c',
  'report.c',
  'report_html.c',
  'spec.c',
  'summary.c',
  'sweep.c',
  'trainer.c',
  'tune.c',
)
tune += files(have_cuda ? 'uploader.c' : 'uploader_absent.c')
feedctl_needs += dependency('libxxhash')
