// Package backends runs reaperd and reaperd-remote against buckets and Pulumi Cloud.
//
// The files with the build tag `root` use real servers, which .ci/run installs. The others need only Go, and bring their own mocks.
package backends

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// secret is part of every key, token and signature in these tests, and must be in no output.
const secret = "hunter2"

func TestMain(m *testing.M) {
	h.Main(m, h.AtOnce(2), h.WithRemote(), h.Before(installRealTools), h.Before(useDummyCredentials))
}

const sdkVersion = "3.215.0"

// installRealTools prepares only for those that are on PATH.
func installRealTools() error {
	if _, err := exec.LookPath("pulumi"); err != nil {
		return nil
	}
	return errors.Join(h.InstallSDKs(sdkVersion), h.InstallSSTPlatform())
}

// dummyCredentials also keep every library from asking a cloud's metadata service.
func dummyCredentials() []string {
	return []string{
		"AWS_ACCESS_KEY_ID=tester", "AWS_SECRET_ACCESS_KEY=" + secret, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"GOOGLE_OAUTH_ACCESS_TOKEN=" + secret, "GCE_METADATA_HOST=127.0.0.1:1",
		"AZURE_STORAGE_ACCOUNT=tester", "AZURE_STORAGE_SAS_TOKEN=sig=" + secret,
	}
}

// useDummyCredentials replaces the developer's own, for the tests that start reaperd-remote from this process.
func useDummyCredentials() error {
	var failures []error
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		switch vendor, _, _ := strings.Cut(name, "_"); vendor {
		case "AWS", "AZURE", "GOOGLE", "PULUMI":
			failures = append(failures, os.Unsetenv(name))
		}
	}
	for _, variable := range append(dummyCredentials(), "PULUMI_HOME="+filepath.Join(h.Root(), "no-login")) {
		name, value, _ := strings.Cut(variable, "=")
		failures = append(failures, os.Setenv(name, value))
	}
	// Where there are no private namespaces, the tests do not run from the folder that holds the program.
	failures = append(failures, os.Setenv("PATH", h.Root()+string(os.PathListSeparator)+os.Getenv("PATH")))
	return errors.Join(failures...)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(content), 0o755))
}

func assertContains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func assertNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, secret) {
		t.Errorf("a secret is in:\n%s", text)
	}
}

func assertIs(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got the error %q, want %q", err, want)
	}
}
