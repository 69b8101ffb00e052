# Every folder with a go.mod, so a new module needs no entry here.
MODULES := $(sort $(patsubst %/go.mod,%,$(shell find . -name testdata -prune -o -name '.?*' -prune -o -name go.mod -print)))
# Those that users import or install.
PUBLISHED := $(filter . ./adapter/%,$(MODULES))
export PATH := $(CURDIR)/bin:$(PATH)
# Otherwise every test binary waits a second before it exits.
export GORACE ?= atexit_sleep_ms=0

.PHONY: test quick setup vet lint cross tidy newest pin

# Installs what the tests need, then runs them all under the race detector.
test: setup
	set -e; for m in $(filter-out ./tools,$(MODULES)); do go -C $$m test -race ./...; done
	SPILLWAY_TEST_SERVER=valkey-server go test -race ./adapter/spillredis
	go -C tools test -count=1 ./... # these read the whole clone, which the test cache cannot see

# For everyday work: the library and the adapters, without the race detector.
quick:
	set -e; for m in $(PUBLISHED); do go -C $$m test -short ./...; done

setup:
	scripts/setup

vet:
	set -e; for m in $(MODULES); do go -C $$m vet ./...; done

# The linter's version is pinned in tools/go.mod.
lint:
	go -C tools build -o ../bin/ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
	set -e; for m in $(MODULES); do (cd $$m && $(CURDIR)/bin/golangci-lint run ./...); done

# The root module holds all the code that differs between systems.
cross:
	set -e; for p in darwin/arm64 windows/amd64 linux/386; do GOOS=$${p%/*} GOARCH=$${p#*/} go build ./...; done

tidy:
	set -e; for m in $(MODULES); do go -C $$m mod tidy; done

# Tests the adapters with the versions marked "// newest:" in each go.mod.
newest: setup
	go -C tools run ./modules newest

# Makes each adapter require HEAD, which must be on main. Commit the result.
pin:
	go -C tools run ./modules pin
