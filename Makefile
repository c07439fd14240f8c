BIN := .venv/bin
ISO_PACKAGES := debian-archive-keyring gpg mmdebstrap mtools squashfs-tools xorriso
LAB_PACKAGES := $(ISO_PACKAGES) e2fsprogs git openssh-client ovmf patch qemu-system-x86 qemu-utils
# Each pytest worker has its own guest.
IN_GUESTS := $(BIN)/pytest --numprocesses=2 --dist=worksteal

.PHONY: test check test-full demo bench bench-here iso setup

test: setup check
	$(IN_GUESTS) tests/system -m 'not full and not two_machines'
	$(BIN)/pytest tests/system -m 'not full and two_machines'
	$(IN_GUESTS) tests/patched -m 'not full'
	$(IN_GUESTS) tests/boot -m 'not full'

check: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/pytest tests/unit

test-full: setup check
	$(IN_GUESTS) tests/system -m 'not two_machines'
	$(BIN)/pytest tests/system -m two_machines
	$(IN_GUESTS) tests/boot
	for zfs in 2.1 patched 2.4; do \
		LAB_ZFS=$$zfs $(IN_GUESTS) tests/system -m 'not full and not two_machines' || exit; \
	done
	for zfs in patched debug 2.4; do LAB_ZFS=$$zfs $(IN_GUESTS) tests/patched || exit; done

demo:
	tests/lab/run tests/demo/replication.sh
	tests/lab/run --system tests/demo/break-upgrade.sh tests/demo/be-back.sh
	$(BIN)/python -m tests.demo.lost_machine

bench: setup
	$(BIN)/python -m tests.bench $(BENCH)

# On this machine's own ZFS, in scratch pools whose files are in FOLDER.
bench-here: .venv/ready
	PATH="$(CURDIR)/$(BIN):$$PATH" python3 tests/bench/replication.py $(BENCH) \
		--here '$(or $(FOLDER),$(error Name a FOLDER))' --account '$(or $(ACCOUNT),$(error Name an ACCOUNT))'

iso: .venv/ready
	@tests/lab/install-packages $(ISO_PACKAGES)
	$$([ "$$(id -u)" = 0 ] || echo sudo) unshare --mount installer/iso/build $(BIN)/pc-sysinstall lifeboat.iso $(ARCHIVE)

setup: .venv/ready
	@tests/lab/install-packages $(LAB_PACKAGES)

.venv/ready: pyproject.toml setup.py
	@python3 -c 'import ensurepip' 2>/dev/null || tests/lab/install-packages python3-venv
	python3 -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
