project(
  'fastwls', 'c', 'cython',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')
cython = meson.get_compiler('cython')
checked = get_option('checked')

directives = [
  'language_level=3', 'cdivision=True', 'wraparound=False', 'auto_pickle=False', 'freethreading_compatible=True',
  'boundscheck=' + (checked ? 'True' : 'False'), 'initializedcheck=' + (checked ? 'True' : 'False'),
]
cython_args = ['-X' + ','.join(directives), '-I', meson.project_source_root(), '-I', meson.project_build_root()]
add_project_arguments(cython_args, language: 'cython')

# Double-double arithmetic needs every rounding to happen as written.
add_project_arguments(
  '-ffp-contract=off', '-fno-math-errno', '-fno-strict-aliasing', '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION',
  '-DCYTHON_CCOMPLEX=0',
  language: 'c',
)
if checked
  sanitizers = ['-fsanitize=address,undefined', '-fno-sanitize-recover=all']
  add_project_arguments(sanitizers, '-O1', '-g1', language: 'c')
  add_project_link_arguments(sanitizers, language: 'c')
endif

# SciPy 1.18 names the integer type of its BLAS; before that it is int.
has_blas_int = run_command(
  py, '-c',
  'import pathlib, scipy; print("blas_int" in (pathlib.Path(scipy.__file__).parent / "linalg/cython_blas.pxd").read_text())',
  check: true,
).stdout().strip() == 'True'
configure_file(
  input: 'fastwls/_engine/blas_types.pxd.in',
  output: 'blas_types.pxd',
  configuration: {'DEFINITION': has_blas_int ? 'from scipy.linalg.cython_blas cimport blas_int' : 'ctypedef int blas_int'},
)

numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
engine = declare_dependency(
  compile_args: ['-I' + numpy_include],
  include_directories: ['fastwls/_engine', 'fastwls/_engine/simd'],
  dependencies: [dependency('threads'), cc.find_library('m', required: false)],
)

foreach name : [
  'backend', 'blas', 'codes', 'dispatch', 'elementwise', 'gamma', 'many', 'matrices', 'raw', 'rows', 'solution',
  'threads',
]
  py.extension_module(
    name, 'fastwls/_engine' / name + '.pyx',
    dependencies: engine, subdir: 'fastwls/_engine', install: true,
  )
  py.install_sources('fastwls/_engine' / name + '.pyi', subdir: 'fastwls/_engine')
endforeach
py.extension_module('cython_api', 'fastwls/cython_api.pyx', dependencies: engine, subdir: 'fastwls', install: true)

# The kernels are translated once and compiled for each instruction set.
kernels = custom_target(
  input: 'fastwls/_engine/simd/kernels.pyx',
  output: 'kernels.c',
  depfile: 'kernels.c.dep',
  command: [cython.cmd_array(), cython_args, '-M', '@INPUT@', '-o', '@OUTPUT@'],
)
instruction_sets = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  instruction_sets += {
    'avx2': ['-mavx2', '-mfma'],
    'avx512': ['-mavx2', '-mfma', '-mavx512f', '-mavx512dq', '-mavx512vl'],
  }
endif
# Register tiles rely on loops of constant length being unrolled whole.
unrolling = cc.get_id() == 'gcc' ? ['--param=max-completely-peeled-insns=4000'] : []
foreach name, flags : instruction_sets
  py.extension_module(
    name, kernels,
    c_args: flags + unrolling + ['-DPyInit_kernels=PyInit_' + name],
    dependencies: engine, subdir: 'fastwls/_engine/simd', install: true,
  )
endforeach

subdir('fastwls')
