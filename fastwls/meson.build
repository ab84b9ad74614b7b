# Everything but the engine's sources is installed as it stands.
install_subdir(
  meson.current_source_dir(),
  install_dir: py.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: ['meson.build', 'cython_api.pyx'],
  exclude_directories: ['_engine', '__pycache__'],
)
py.install_sources('_engine/__init__.py', '_engine/cores.py', '_engine/limits.py', subdir: 'fastwls/_engine')
py.install_sources('_engine/simd/__init__.py', subdir: 'fastwls/_engine/simd')
