PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
SOURCE := $(wildcard */ebc_*) $(wildcard providers/bin/* orchestrator/bin/mount-discs packaging/*.py)
RPM_DIR ?= build/rpm
DEB_DIR ?= build/deb
PYTEST := $(BIN)/pytest -q -n auto --dist worksteal --durations 15

.PHONY: run test test-system test-long fuzz lint format bench dist rpm deb clean

EXAMPLE := examples/cloud-config
DEMO := build/demo
run: $(VENV)/.base
	@rm -rf $(DEMO) && mkdir -p build && cp -R $(EXAMPLE)/image $(DEMO)
	@cp $(EXAMPLE)/user-data.yaml $(DEMO)/var/lib/cloud/seed/nocloud/user-data
	$(VENV)/bin/early-boot-config --root $(DEMO) --variant nocloud boot
	@echo
	$(VENV)/bin/early-boot-config --root $(DEMO) show --delivered --explain --reveal
	@echo && echo 'Each provider also runs by hand. Try:'
	@echo '$(VENV)/bin/nocloud-user-data-provider --root $(DEMO)'

# The namespace lets useradd change its root, and fakeroot stands in for the other users' ids.
# In a network of its own, a test may also use a port below 1024.
FAKE_ROOT := FAKEROOTDONTTRYCHOWN=1 unshare --map-root-user --net \
	sh -c 'PATH=$$PATH:/usr/sbin ip link set lo up && exec fakeroot "$$@"' sh
FAKES_ROOT = $(if $(ARGS),,$(shell [ $$(id -u) != 0 ] && $(FAKE_ROOT) echo yes 2>/dev/null))
test: $(VENV)/.dev
	$(PYTEST) -m "not (slow or long$(if $(FAKES_ROOT), or as_root))" $(ARGS)
	$(if $(FAKES_ROOT),$(FAKE_ROOT) $(PYTEST) -m "as_root and not (slow or long)")

test-system: $(VENV)/.dev
	tests/system/install-packages
	$(PYTEST) -o testpaths=tests/system -m "not long" $(ARGS)
	$(if $(ARGS),,$(PYTEST) -m slow)

test-long: $(VENV)/.dev
	tests/system/install-packages
	$(PYTEST) -o norecursedirs= -m long $(ARGS)

fuzz: $(VENV)/.dev
	$(BIN)/pip install -q atheris
	PYTHONPATH=tests nice $(BIN)/python -m fuzz $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy $(SOURCE)
	$(BIN)/lint-imports --no-cache

format: $(VENV)/.dev
	$(BIN)/python packaging/section_index.py
	$(BIN)/python packaging/stored_files_page.py
	$(BIN)/python packaging/settings_page.py
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: $(VENV)/.dev
	PYTHONPATH=tests $(BIN)/python -m benchmarks $(ARGS)

dist: $(VENV)/.dev
	$(BIN)/python -m build --no-isolation

# With the distribution's Python, and offline. Where rpm did not install that Python, it cannot
# check the build requirements.
rpm:
	rm -rf $(addprefix $(RPM_DIR)/,BUILD BUILDROOT RPMS SOURCES SPECS SRPMS)
	mkdir -p $(RPM_DIR)/SPECS
	/usr/bin/python3 -B packaging/rpm_spec.py >$(RPM_DIR)/SPECS/early-boot-config.spec
	/usr/bin/python3 -m hatchling build --target sdist --directory $(RPM_DIR)/SOURCES
	chmod 0644 $(RPM_DIR)/SOURCES/*
	rpmbuild -ba --quiet --define '_topdir $(abspath $(RPM_DIR))' $(RPM_FLAGS) \
		$$(rpm --quiet -qf /usr/bin/python3 || echo --nodeps) $(RPM_DIR)/SPECS/early-boot-config.spec
	@ls $(RPM_DIR)/SRPMS/*.rpm $(RPM_DIR)/RPMS/*/*.rpm

# On Debian 13, offline, and with no compiler. dpkg-buildpackage names what else it lacks.
deb:
	rm -rf $(DEB_DIR)/source $(DEB_DIR)/early[-_]boot[-_]config*
	mkdir -p $(DEB_DIR)/source
	/usr/bin/python3 -B -m hatchling build --target sdist --directory $(DEB_DIR)
	cd $(DEB_DIR) && tar -xf early_boot_config-*.tar.gz -C source --strip-components 1
	cd $(DEB_DIR)/source && /usr/bin/python3 -B packaging/debian_folder.py
	cd $(DEB_DIR)/source && dpkg-buildpackage --no-sign --ignore-builtin-builddeps
	rm -r $(DEB_DIR)/source $(DEB_DIR)/early_boot_config-*.tar.gz
	@ls $(DEB_DIR)/*.deb

clean:
	rm -rf $(VENV) .cache build dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Launchers are copied into the environment, so a new one needs a new install.
$(VENV)/.base: pyproject.toml $(wildcard providers/bin/*) | $(BIN)/python
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.dev: pyproject.toml $(wildcard providers/bin/*) | $(BIN)/python
	$(BIN)/pip install -q -e '.[all,dev]'
	@touch $@ $(VENV)/.base
