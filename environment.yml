# From the root of a clone: conda env create -f environment.yml && conda activate dglab && dglab start
name: dglab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - anywidget>=0.9.21
  - filelock>=3.13
  - huggingface_hub>=0.30
  - ipython>=7.34
  - ipywidgets>=7.7.1
  - jupyterlab>=3.6
  - jupytext>=1.16
  - matplotlib-base>=3.10
  - nbclient>=0.10
  - numba>=0.61.2
  - numpy>=2.0
  - py-opencv>=4.10
  - pandas>=2.2.2
  - pillow>=11.3
  - pooch>=1.8
  - psutil>=5.9
  - pyarrow>=16
  - pydantic>=2.9
  - safetensors>=0.5
  - scikit-learn>=1.6.1
  - scipy>=1.13
  - seaborn>=0.13.2
  - pytorch>=2.11
  - torchvision>=0.26
  - tqdm>=4.66
  - typer>=0.15
  - hypothesis
  - pytest
  - python-build
  - hatchling>=1.27
  - pip
  - pip:
      - -e .[test]
