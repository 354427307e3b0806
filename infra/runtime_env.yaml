# For `ray job submit --runtime-env`, run from the root of the checkout.
# Of the working folder, only what .rayignore lists is uploaded.
working_dir: .
# This puts the checkout's package on every node. The nodes already have its dependencies.
py_modules:
  - lib/shadowgraph
excludes:
  - __pycache__
