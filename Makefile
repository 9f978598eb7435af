PYTHON ?= python3
BIN := .venv/bin
PEERS_VENV := .venv-peers
EXTRAS := dev,mysql,oracle,mssql
PIP_INSTALL := -m pip install -qq --disable-pip-version-check --no-compile
# Many container images set it. Without cached bytecode, each command that a test runs takes twice as long to start.
unexport PYTHONDONTWRITEBYTECODE
RESTATE_SERVER_VERSION := 1.8.1
AIRFLOW_VERSION := 3.4.1

# What `make bench` measures. A peer is NAME or NAME:MODE; benchmarks/README.md lists them, and the sizes.
PEERS ?= batonflow batonflow:embedded restate dbos spiff airflow
ENGINES = $(filter-out airflow,$(PEERS))
WITH_AIRFLOW = $(filter airflow,$(PEERS))
WORKLOADS ?= W1 W2 W3 W4 W5 W6 K
SIZES = $(if $(SECONDS),--seconds $(SECONDS)) $(if $(REPEATS),--repeats $(REPEATS)) \
	$(if $(SAMPLES),--samples $(SAMPLES)) $(if $(PARKED),--parked $(PARKED)) $(if $(OTHERS),--others $(OTHERS))

.PHONY: help run demo console test lint bench chart peers constraints
.NOTPARALLEL:

help:
	@echo 'make run          play the end-of-day example; FLOW=path runs your own, with ARGS="-p name=value"'
	@echo 'make demo         serve that example with the console, and some runs to explore'
	@echo 'make console      install Batonflow into .venv and build its web console, which needs Node.js 18 or later'
	@echo 'make test         install what the tests need and run them; ARGS goes to pytest'
	@echo 'make lint         check style, types and the direction of imports'
	@echo 'make bench        measure Batonflow beside other engines and Airflow; see benchmarks/README.md'
	@echo 'make chart        draw the last `make bench` for the manual'
	@echo 'make constraints  pin the newest versions of all dependencies in constraints.txt'

run: .venv/.installed
ifdef FLOW
	@$(BIN)/batonflow run "$(FLOW)" $(ARGS)
else
	@$(BIN)/python examples/play.py $(ARGS)
endif

demo: console
	@$(BIN)/python examples/demo.py $(ARGS)

console: .venv/.installed console/node_modules/.installed
	@rm -rf transport/http/static
	@cd console && npm run --silent build

test: .venv/.installed-dev
	@$(MAKE) --no-print-directory console || echo 'The console was not built.'
	@sh scripts/install-packages.sh $$(sed 's/#.*//' scripts/debian-packages.txt) \
		|| echo 'Tests that need a missing program will be skipped.'
	@$(MAKE) --no-print-directory .venv/.installed-ldap || echo 'The tests of LDAP will be skipped.'
	@$(MAKE) --no-print-directory build/pure-ftpd || echo 'The test against Pure-FTPd will be skipped.'
	@$(MAKE) --no-print-directory build/old-sqlite || echo 'The tests on SQLite 3.34 will be skipped.'
	@$(MAKE) --no-print-directory build/new-nats || echo 'The tests on a current nats-server will be skipped.'
	$(BIN)/pytest -n 5 --dist worksteal $(ARGS)

# Installing Pure-FTPd would remove vsftpd, so its packages are only unpacked.
build/pure-ftpd:
	@rm -rf $@.part && mkdir -p $@.part
	@cd $@.part && apt-get -qq download pure-ftpd pure-ftpd-common && for deb in *.deb; do dpkg -x $$deb . || exit; done
	@mv $@.part $@

# Debian 11 has the SQLite of RHEL 9, which is the oldest that we support.
build/old-sqlite:
	@sh scripts/unpack-package.sh bullseye libsqlite3-0 $@

build/new-nats:
	@sh scripts/unpack-package.sh sid nats-server $@

lint: .venv/.installed-dev console/node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@sh scripts/check-source.sh
	cd console && npm run --silent lint

bench: .venv/.installed $(if $(filter-out batonflow%,$(ENGINES)),peers) \
		$(if $(WITH_AIRFLOW),.venv/.installed-dev .venv-airflow/.installed-$(AIRFLOW_VERSION))
	@sh scripts/install-packages.sh postgresql nats-server iproute2 || true
ifneq ($(ENGINES),)
	@$(BIN)/python benchmarks/compare.py --peers-python $(PEERS_VENV)/bin/python \
		--peers $(ENGINES) --workloads $(WORKLOADS) $(SIZES)
endif
ifneq ($(WITH_AIRFLOW),)
	@$(BIN)/python benchmarks/beside_airflow.py .venv-airflow/bin/airflow $(if $(REPEATS),--repeats $(REPEATS))
endif

chart: $(PEERS_VENV)/.installed
	@$(PEERS_VENV)/bin/python benchmarks/chart.py build/bench.json docs/images/performance.svg

peers: $(PEERS_VENV)/.installed $(PEERS_VENV)/.restate-$(RESTATE_SERVER_VERSION)

# Resolved in an empty environment, so that nothing installed by hand gets pinned.
constraints:
	@set -e; scratch=$$(mktemp -d); trap 'rm -rf "$$scratch"' EXIT; \
	sh scripts/create-venv.sh "$(PYTHON)" "$$scratch"; \
	"$$scratch/bin/python" $(PIP_INSTALL) --editable '.[$(EXTRAS),ldap]'; \
	"$$scratch/bin/python" -m pip freeze --all --exclude pip --exclude-editable > "$$scratch/pins"; \
	{ echo '# The versions that the tests run on. Written by `make constraints`.'; cat "$$scratch/pins"; } > constraints.txt

.venv/bin/pip $(PEERS_VENV)/bin/pip .venv-airflow/bin/pip:
	@sh scripts/create-venv.sh "$(PYTHON)" $(@:/bin/pip=)

.venv/.installed: pyproject.toml setup.py constraints.txt | .venv/bin/pip
	@echo 'Installing Batonflow into .venv' >&2
	@$(BIN)/python $(PIP_INSTALL) --constraint constraints.txt --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml setup.py constraints.txt | .venv/bin/pip
	@echo 'Installing Batonflow and its development tools into .venv' >&2
	@$(BIN)/python $(PIP_INSTALL) --constraint constraints.txt --editable '.[$(EXTRAS)]'
	@touch .venv/.installed $@

# It is compiled, against headers that are among the Debian packages.
.venv/.installed-ldap: constraints.txt | .venv/bin/pip
	@$(BIN)/python $(PIP_INSTALL) --constraint constraints.txt python-ldap
	@touch $@

console/node_modules/.installed: console/package.json console/package-lock.json
	@command -v npm > /dev/null || sh scripts/install-packages.sh nodejs npm
	@echo "Installing the console's libraries into console/node_modules" >&2
	@cd console && npm ci --include=dev > /dev/null
	@touch $@

$(PEERS_VENV)/.installed: benchmarks/requirements.txt constraints.txt | $(PEERS_VENV)/bin/pip
	@echo 'Installing the other engines into $(PEERS_VENV)' >&2
	@$(PEERS_VENV)/bin/python $(PIP_INSTALL) --constraint constraints.txt --requirement benchmarks/requirements.txt
	@touch $@

$(PEERS_VENV)/.restate-$(RESTATE_SERVER_VERSION): | $(PEERS_VENV)/bin/pip
	@command -v npm > /dev/null || sh scripts/install-packages.sh npm
	@npm install --loglevel=error --ignore-scripts --no-audit --no-fund --prefix $(PEERS_VENV) \
		@restatedev/restate-server@$(RESTATE_SERVER_VERSION)
	@touch $@

.venv-airflow/.installed-$(AIRFLOW_VERSION): | .venv-airflow/bin/pip
	@echo 'Installing Airflow into .venv-airflow' >&2
	@.venv-airflow/bin/python $(PIP_INSTALL) 'apache-airflow[postgres]==$(AIRFLOW_VERSION)' psycopg2-binary asyncpg
	@touch $@
