//go:build linux && root

package system

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"sync"
	"testing"

	"github.com/reaperd/reaperd/test/internal/harness"
)

const (
	modulePath     = "github.com/reaperd/reaperd"
	releaseVersion = "1.2.3"
)

var gitEnvironment = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@localhost", "GIT_COMMITTER_NAME=test",
	"GIT_COMMITTER_EMAIL=test@localhost",
}

// builds are two versions of the packages, for this machine's architecture alone, and the repository that they came from.
type builds struct {
	repository string // its head has the tag of releaseVersion
	snapshot   string // the dist folder of a build before there was any tag
	release    string
}

var buildOnce = sync.OnceValues(func() (builds, error) {
	base := filepath.Join(harness.Root(), "builds")
	b := builds{filepath.Join(base, "repository"), filepath.Join(base, "snapshot"), filepath.Join(base, "release")}
	// The working tree rather than a clone, so that what is not yet committed is tested too.
	_, err := onHost(harness.Repository(), gitEnvironment, "sh", "-euc", `umask 022; mkdir -p "$0"
		git -c safe.directory="$PWD" ls-files -z --cached --others --exclude-standard | tar --null -T - --ignore-failed-read -c | tar -x --no-same-owner -C "$0"
		cd "$0"; git init -q; git add .; git commit -qm test`, b.repository)
	if err != nil {
		return b, err
	}
	if err := b.goreleaser(b.snapshot, "--snapshot"); err != nil {
		return b, err
	}
	_, err = onHost(b.repository, gitEnvironment, "sh", "-euc", `git tag "v$0"; git remote add origin "https://$1"`, releaseVersion, modulePath)
	if err != nil {
		return b, err
	}
	return b, b.goreleaser(b.release, "--skip=publish,announce")
})

// goreleaser runs the real configuration with one target, since `release` has no flag for that.
func (b builds) goreleaser(dist, flag string) error {
	text, err := os.ReadFile(filepath.Join(b.repository, ".goreleaser.yaml"))
	if err != nil {
		return err
	}
	targets := regexp.MustCompile(`targets: \[.*linux_` + runtime.GOARCH + `.*\]`)
	if !targets.Match(text) {
		return errors.New(".goreleaser.yaml has no target for this machine")
	}
	narrowed := targets.ReplaceAllString(string(text), "targets: [linux_"+runtime.GOARCH+"]") + "dist: " + dist + "\n"
	if err := os.WriteFile(dist+".yaml", []byte(narrowed), 0o600); err != nil {
		return err
	}
	if _, err := onHost(b.repository, gitEnvironment, "goreleaser", "release", "--clean", "--config", dist+".yaml", flag); err != nil {
		return err
	}
	_, err = onHost("", nil, "chmod", "-R", "a+rX", dist)
	return err
}

func build(t *testing.T) builds {
	t.Helper()
	b, err := buildOnce()
	must(t, err)
	return b
}

// artifact gives the one file of a kind in a dist folder, quoted for the shell.
func artifact(t *testing.T, dist, extension string) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(dist, "reaperd_*_linux_"+runtime.GOARCH+"."+extension))
	must(t, err)
	equal(t, "files of the kind "+extension, len(files), 1)
	return quote(files[0])
}

func TestArchive(t *testing.T) {
	b := build(t)
	m := boot(t)
	m.alice.run("cd "+quote(b.release)+" && sha256sum --check checksums.txt", ".tar.gz: OK", ".deb: OK", ".rpm: OK")
	m.alice.run("cd && tar -xzvf "+artifact(t, b.release, "tar.gz"),
		"LICENSE", "config.example.yaml", "docs/install.md", "deploy/systemd/user/reaperd.service",
		"man/reaperd.1.gz", "man/reaperd-service-install.1.gz", "completions/reaperd.bash", "completions/_reaperd", "completions/reaperd.fish")
	m.alice.run("~/reaperd version", "reaperd "+releaseVersion+" ")
	m.alice.run("~/reaperd-remote version", "reaperd-remote "+releaseVersion)
	m.alice.run("zcat ~/man/reaperd-reap.1.gz", ".TH", "--dry-run")
	m.alice.expect(2, "~/reaperd manual /tmp", "unknown command")
	m.alice.reapWith("~/reaperd")
}

func TestGoInstall(t *testing.T) {
	b := build(t)
	m := boot(t)
	// A module cache of its own keeps the made-up version out of the real one, which serves the dependencies.
	proxies, err := onHost("", nil, "sh", "-c", `echo "file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)"`)
	must(t, err)
	_, err = onHost(m.Dir, append([]string{
		"GOBIN=" + m.Path("bin"), "GOMODCACHE=" + t.TempDir(), "GOPROXY=" + proxies, "GOPRIVATE=" + modulePath, "GOSUMDB=off",
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0", // the last two as in the release, whose compiled packages it can then use
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://" + b.repository + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + modulePath,
	}, gitEnvironment...), "go", "install", modulePath+"/cmd/...@v"+releaseVersion)
	must(t, err)
	m.root.run("install -D -o alice -t ~alice/go/bin bin/reaperd bin/reaperd-remote")
	m.alice.run("~/go/bin/reaperd-remote version", "reaperd-remote v"+releaseVersion)
	m.alice.run("~/go/bin/reaperd version", "reaperd v"+releaseVersion+" ")
	m.alice.reapWith("~/go/bin/reaperd")
}

// reapWith ends a crashed update with the binary and no configuration, and leaves a live one.
func (a account) reapWith(binary string) {
	a.t.Helper()
	live, dead := a.startUpdate("prod"), a.startOrphans("dev")
	a.run(binary + " reap --now --path " + quote(a.Dir))
	waitReaped(dead)
	live.AssertUntouched()
}
