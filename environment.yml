# conda env create -f environment.yml && conda activate motiw
name: motiw
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - pip
  # pyproject.toml is the one list of libraries.
  - pip:
      - .[formats,peers,cluster]
