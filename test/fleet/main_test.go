// Package fleet tests what is in deploy/ and the status page with the programs that use them. The tests that need
// Prometheus, Chromium, Kubernetes or root carry the tag root.
package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/test/internal/harness"
)

const (
	alertsFile     = "deploy/prometheus/alerts.yaml"
	alertTestsFile = "deploy/prometheus/alerts_test.yaml"
)

func TestMain(m *testing.M) { harness.Main(m, harness.AtOnce(2)) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func inRepository(path string) string { return filepath.Join(harness.Repository(), path) }

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(inRepository(path))
	check(t, err)
	return string(content)
}

func decodeYAML[V any](t *testing.T, text string) V {
	t.Helper()
	var value V
	check(t, yaml.Unmarshal([]byte(text), &value))
	return value
}
