# Each target sets up an environment of its own in this folder.
PYTHON ?= python3
CAMERA ?= auto

# The ROS wheels must never lie over a real ROS, so where one is sourced it is used instead.
ROS_EXTRA := $(if $(ROS_DISTRO),,ros)
VENV_FLAGS := $(if $(ROS_DISTRO),--system-site-packages)

.PHONY: demo test lint
export INPUT CAMERA

demo: .venv-demo/installed
	@.venv-demo/bin/python -m edapseg_ros.demo $(if $(value INPUT),--picture "$$INPUT") --camera "$$CAMERA"

test: lint
	.venv/bin/pytest -n 2

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

.venv-demo/installed: EXTRAS := $(ROS_EXTRA)
.venv/installed: EXTRAS := train,dev$(ROS_EXTRA:%=,%)
%/installed: setup.py
	$(PYTHON) -m venv $(VENV_FLAGS) $*
	$*/bin/pip install --quiet --editable '.[$(EXTRAS)]'
	@touch $@
