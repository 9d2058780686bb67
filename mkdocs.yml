site_name: Twinshade
site_description: NumPy-style arrays and real models on any GPU
docs_dir: build/manual # `make docs` gathers it
site_dir: build/site
use_directory_urls: false

theme:
  font: false
  features: [navigation.sections, navigation.indexes, content.code.copy, search.highlight]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Twinshade: README.md
  - Arrays:
      - docs/backends.md
      - docs/numpy.md
      - docs/numpy-namespace.md
      - docs/indexing.md
      - docs/linear-algebra.md
      - docs/accuracy.md
      - docs/wide.md
  - Transforms:
      - docs/jit.md
      - docs/control-flow.md
      - docs/training.md
      - docs/custom-ops.md
  - Models:
      - docs/models.md
      - docs/text.md
      - docs/pytorch.md
      - docs/packed.md
      - docs/export.md
      - docs/supported-ops.md
      - docs/tfjs-kernels.md
      - docs/pytorch-ops.md
  - Running:
      - docs/parity.md
      - docs/interop.md
      - docs/production.md
      - docs/performance.md
  - Reference:
      - Every name: docs/reference.md
      - docs/reference/arrays.md
      - docs/reference/making-arrays.md
      - docs/reference/maths.md
      - docs/reference/shapes.md
      - docs/reference/indexing.md
      - docs/reference/statistics.md
      - docs/reference/sorting-and-sets.md
      - docs/reference/products.md
      - docs/reference/transforms.md
      - docs/reference/models-and-files.md
      - docs/reference/devices-and-tools.md
      - docs/reference/errors.md
      - docs/reference/distributed.md
      - docs/reference/fft.md
      - docs/reference/image.md
      - docs/reference/interop.md
      - docs/reference/lang.md
      - docs/reference/linalg.md
      - docs/reference/nn.md
      - docs/reference/optim.md
      - docs/reference/random.md
      - docs/reference/testing.md
      - docs/reference/text.md
      - docs/reference/tfjs.md
  - Working on Twinshade:
      - docs/architecture.md
      - docs/adding-an-op.md
      - CONTRIBUTING.md
