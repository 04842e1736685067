package config

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/pkg/policy"
)

func readFromRoot(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile("../../../" + name)
	must(t, err)
	return string(text)
}

func parse(t *testing.T, text string) *policy.Policy {
	t.Helper()
	parsed, err := policy.Parse([]byte(text), nil)
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return parsed
}

func TestExampleAtTheTopIsTheEmbeddedOne(t *testing.T) {
	if readFromRoot(t, "config.example.yaml") != Example {
		t.Error("config.example.yaml and internal/setup/config/config.example.yaml differ: copy the newer over the other")
	}
}

func TestExampleHoldsTheDefaults(t *testing.T) {
	if got := parse(t, Example); !reflect.DeepEqual(got, policy.Default()) {
		t.Errorf("got %+v", got)
	}
}

func TestExampleWorksWithItsSamplesUncommented(t *testing.T) {
	text := regexp.MustCompile(`(?m)^# (\w+:|  )`).ReplaceAllString(Example, "$1")
	if names := parse(t, text).RuleNames(); !slices.Contains(names, "build-worker") {
		t.Errorf("the sample rule is not among %v", names)
	}
}

// These are the lines that reaperd suggests for an orphan that it only reports.
func TestExampleTakesTheSuggestedLinesAtItsEnd(t *testing.T) {
	parse(t, Example+"packs: {mcp: terminate}\nrules: [{name: terraform-provider, action: terminate}]\n")
}

// The keys are taken from the parser's own answer to an unknown one, so a new key cannot be forgotten.
func TestExampleAndDocsMentionEveryKey(t *testing.T) {
	docs := readFromRoot(t, "docs/configuration.md") + readFromRoot(t, "docs/rules.md")
	for _, place := range []string{
		"@", "web: @", "log: @", "stalled: @", "notify: @", "packs: @", "rules: [proof: {pipes: @}]",
		"protect: [@]", "rules: [@]", "rules: [match: [@]]",
		"rules: [arguments: @]", "rules: [stack: @]", "rules: [proof: @]", "rules: [proof: {ports: [@]}]",
	} {
		_, err := policy.Parse([]byte(strings.Replace(place, "@", "{qqqqqqqq: report}", 1)), nil)
		if err == nil {
			t.Fatalf("%s takes an unknown key", place)
		}
		_, keys, found := strings.Cut(err.Error(), "the choices are ")
		if !found {
			t.Fatalf("%s: no keys in %q", place, err)
		}
		for key := range strings.SplitSeq(keys, ", ") {
			if !regexp.MustCompile(`\b` + key + `\b`).MatchString(Example) {
				t.Errorf("the example lacks %s, of %s", key, place)
			}
			if !regexp.MustCompile("`[a-z_.]*(: \\{)?\\b" + key + "\\b[a-z_.]*[`:]").MatchString(docs) {
				t.Errorf("the docs lack %s, of %s", key, place)
			}
		}
	}
}

func TestEverySampleInTheDocsLoads(t *testing.T) {
	for _, page := range []string{"docs/configuration.md", "docs/rules.md"} {
		samples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(readFromRoot(t, page), -1)
		if len(samples) == 0 {
			t.Errorf("%s has no sample", page)
		}
		for _, sample := range samples {
			parse(t, sample[1])
		}
	}
}

func TestRulesPageIsCurrent(t *testing.T) {
	page := readFromRoot(t, "docs/rules.md")
	for _, name := range policy.Default().RuleNames() {
		if !strings.Contains(page, "| `"+name+"` |") {
			t.Errorf("the table in docs/rules.md lacks %s", name)
		}
	}
}
