# Each target sets up the environment that it needs. TORCH picks a build, as in `make demo TORCH=torch==2.13.0`.
PYTHON ?= python3
TORCH ?= torch
PIP := -m pip install --quiet --disable-pip-version-check
TESTING := OMP_NUM_THREADS=1 PYTEST_XDIST_AUTO_NUM_WORKERS=2

.PHONY: install demo test test-lowest lint label test-label

install: .venv/installed

demo: install
	@.venv/bin/monai-temporal demo --output_dir demo

test: .venv/developing
	$(TESTING) .venv/bin/pytest --numprocesses auto --dist worksteal

lint: .venv/developing
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports --no-cache
	.venv/bin/mypy

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) '$(TORCH)'
	.venv/bin/python $(PIP) --editable .
	@touch $@

.venv/developing: .venv/installed
	.venv/bin/python $(PIP) --editable '.[dev]'
	@touch $@

# The oldest release of each dependency that setup.cfg admits. TORCH=torch==2.8.0 makes that so for PyTorch too.
FLOORS = $(shell sed -n '/^install_requires/,/^$$/{/ torch>=/d;s/>=/==/p;}' setup.cfg)
LOWEST_TESTS := tests/data/tables tests/data/readers/test_reader_variants.py tests/data/readers/test_dicom_pipeline.py \
	tests/networks/test_image_networks.py tests/networks/test_pretrained_sources.py tests/metrics/test_metrics.py \
	tests/engines/test_stage_trainer.py tests/transforms/test_visit_alignment.py tests/apps/test_cli.py

test-lowest: .venv-lowest/installed
	$(TESTING) .venv-lowest/bin/pytest --numprocesses auto --dist loadfile $(LOWEST_TESTS)

.venv-lowest/installed: setup.cfg
	$(PYTHON) -m venv .venv-lowest
	.venv-lowest/bin/python $(PIP) --no-compile '$(TORCH)'
	.venv-lowest/bin/python $(PIP) --no-compile --editable . $(FLOORS) hypothesis pytest pytest-xdist
	@touch $@

# MONAI Label holds pydicom below 3 and numpy below 2, so it gets an environment of its own. These are what its server
# imports. Its own list adds SAM 2, torchvision, MLflow and OpenSlide, which only other apps use, which need a compiler,
# and which can replace torch with another build.
LABEL_NEEDS := bcrypt cachetools 'dicomweb-client[gcp]' fastapi girder-client google-auth passlib psutil \
	pydantic-settings 'pydicom<3' pydicom-seg pyjwt pynetdicom pynrrd python-multipart requests requests-toolbelt \
	schedule setuptools timeloop uvicorn watchdog 'numpy<2'

label: .venv-label/installed

test-label: label
	.venv-label/bin/python $(PIP) hypothesis pytest pytest-xdist selenium
	.venv-label/bin/python -c 'import monailabel'
	$(TESTING) .venv-label/bin/pytest --numprocesses auto --dist loadfile tests/apps/label tests/data/readers

.venv-label/installed: setup.cfg
	$(PYTHON) -m venv .venv-label
	.venv-label/bin/python $(PIP) --no-compile '$(TORCH)'
	.venv-label/bin/python $(PIP) --no-compile --no-warn-conflicts --editable . $(LABEL_NEEDS)
	.venv-label/bin/python $(PIP) --no-deps monailabel==0.8.5
	@touch $@
