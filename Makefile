# Every target makes the environment in .conda/ when it is missing. `make help` lists them.

BIN := .conda/bin
AUXO := $(BIN)/auxo
READY := .conda/auxo-ready
CONDA_INSTALL := python3 -I python/auxo/cmdstan/conda.py
WITH_TESTS := PYTHONPATH=tests $(BIN)/python
WITH_BASELINES := PATH="$$PATH:$$PWD/.conda-bench/bin" $(WITH_TESTS)

quote = '$(subst ','\'',$(1))'
table = $(call quote,$(or $(DATA),data/$(1).csv))
out = --out $(call quote,$(or $(OUT),results/$(or $(1),$@)))
# Flags that suit only the example's columns step aside once ARGS names an outcome.
for_example = $(if $(findstring --outcome,$(ARGS)),,$(1))

.PHONY: help setup example smooth type1 type2 type3 cohort covariate height-weight predict clusters \
	calibration power sample-size-bias from-r test test-slow lint format benchmark baselines

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9%-]+:.*## / { sub("%", "NAME", $$1); printf "  make %-17s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo 'The fitting targets take DATA=table, OUT=folder and ARGS="flags", and default to the examples:'
	@echo '  make type2 DATA="my study/visits.csv" ARGS="--outcome weight --group diagnosis"'

$(READY): environment.yml
	@$(CONDA_INSTALL) .conda environment.yml
	@$(BIN)/python -m pip install --quiet --root-user-action=ignore --no-deps --no-build-isolation --editable .
	@touch $@

setup: $(READY) ## Make the environment and compile every program
	$(AUXO) setup

example: type2 ## Fit the example cohort and say where its groups diverge

smooth: $(READY) ## Divergence between curves of any shape
	$(AUXO) diverge $(call table,type2) --model smooth --outcome bmi --group group $(call out) $(ARGS)

type1: $(READY) ## Divergence in the slope after the change point
	$(AUXO) diverge $(call table,type1) --model I --outcome bmi --group group $(call out) $(ARGS)

type2: $(READY) ## Divergence in the age of the change point
	$(AUXO) diverge $(call table,type2) --model II --outcome bmi --group group $(call out) $(ARGS)

type3: $(READY) ## Divergence in both
	$(AUXO) diverge $(call table,type3) --model III --outcome bmi --group group $(call out) $(ARGS)

cohort: $(READY) ## Divergence, with birth cohorts
	$(AUXO) diverge $(call table,type3) $(call for_example,--outcome bmi --group group --cohort birth_cohort) \
		$(call out) $(ARGS)

covariate: $(READY) ## Divergence, with a time-varying covariate
	$(AUXO) diverge $(call table,covariate) \
		$(call for_example,--outcome bmi --group group --time-varying insulin --log-covariate insulin) \
		$(call out) $(ARGS)

height-weight: $(READY) ## Fit height and weight in a register
	$(AUXO) forecast fit $(call table,register) $(call out) $(ARGS)

predict: $(READY) $(if $(FIT),,results/height-weight/run.json) ## Forecast the children of DATA from the fit in FIT=folder
	$(AUXO) forecast predict $(call quote,$(or $(FIT),results/height-weight)) $(call table,register_target) \
		$(call out,predictions.csv) $(ARGS)

results/height-weight/run.json: | $(READY)
	$(AUXO) forecast fit data/register.csv --out $(@D)

clusters: $(READY) ## Cluster children by the shape of their growth
	$(AUXO) cluster $(call table,clusters) $(call for_example,--outcome haz --z-score --knots 2) $(call out) $(ARGS)

calibration: $(READY) ## Study: are the intervals right?
	$(AUXO) study $@ $(call out) $(ARGS)

power: $(READY) ## Study: can a design of this size find a divergence?
	$(AUXO) study $@ $(call out) $(ARGS)

sample-size-bias: $(READY) ## Study: does the age of divergence drift as the sample shrinks?
	$(AUXO) study $@ $(call out) $(ARGS)

from-r: $(READY) ## Run an exported program from R with cmdstanr, and compare the posteriors
	@$(CONDA_INSTALL) .conda-r r-cmdstanr cmdstan=2.39
	$(WITH_TESTS) -m studies.from_r .conda-r $(ARGS)

test: setup ## Run the tests; ARGS go to pytest
	$(BIN)/python -m pytest $(ARGS)

test-slow: setup ## Run the tests that take minutes each
	$(BIN)/python -m pytest -m slow $(ARGS)

lint: $(READY) ## Check the style and types of the Python, and the format of the Stan files
	$(BIN)/python -m ruff check
	$(BIN)/python -m ruff format --check
	$(BIN)/python -m mypy
	$(WITH_TESTS) -m stan_format

format: $(READY) ## Reformat the Python and Stan files
	$(BIN)/python -m ruff format
	$(WITH_TESTS) -m stan_format --write

baselines:
	@$(CONDA_INSTALL) .conda-bench jags r-base r-mgcv

benchmark: $(READY) baselines ## Time every command beside its baseline
	$(WITH_BASELINES) -m benchmarks $(ARGS)

benchmark-%: $(READY) baselines ## The same for one of divergence, forecast, clusters or files
	$(WITH_BASELINES) -m benchmarks.$* $(ARGS)

study-%: $(READY) ## Run the long accuracy study tests/studies/NAME.py
	$(WITH_TESTS) -m studies.$(subst -,_,$*) $(ARGS)
