package released

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"gopkg.in/yaml.v3"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// builtIn matches the paths that say what a built-in rule recognises, which may improve.
var builtIn = regexp.MustCompile(`rules\[(pulumi|terraform)-[^]]*\]\.(match|arguments|project|stack|proof)`)

// leaves calls visit with the path of each value in decoded JSON or YAML. An item of a list goes by its name, if it has one.
func leaves(path string, value any, visit func(path string, value any)) {
	switch value := value.(type) {
	case map[string]any:
		for key, below := range value {
			leaves(path+"."+key, below, visit)
		}
	case []any:
		for _, item := range value {
			fields, _ := item.(map[string]any)
			name, _ := fields["name"].(string)
			leaves(path+"["+name+"]", item, visit)
		}
	default:
		visit(path, value)
	}
}

// Each file must load, and `config show` must still give each value that the release gave for it.
func TestConfigurationKeysAndDefaults(t *testing.T) {
	w := h.New(t)
	if *newRelease != "" {
		write(t, "testdata/config/shown-"+*newRelease+".yaml", w.Expect(0, "config", "show", "--config", os.DevNull).Stdout)
		write(t, "testdata/config/example-"+*newRelease+".yaml", read(t, "../../config.example.yaml"))
	}
	var lines []string
	for _, path := range matching(t, "testdata/config/*.yaml") {
		name := strings.TrimSuffix(filepath.Base(path), ".yaml")
		file, err := filepath.Abs(path)
		must(t, err)
		var shown map[string]any
		must(t, yaml.Unmarshal([]byte(w.Expect(0, "config", "show", "--config", file).Stdout), &shown))
		leaves(name, shown, func(path string, value any) {
			if !builtIn.MatchString(path) {
				lines = append(lines, fmt.Sprintf("%s: %q", path, fmt.Sprint(value)))
			}
		})
	}
	includes(t, "config", lines)
}
