package rules

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"gopkg.in/yaml.v3"
)

func fileOf(s Settings) configFile {
	f := configFile{
		Interval: positiveSpan(s.Interval), Grace: span(s.Grace), TermTimeout: span(s.TermTimeout), DryRun: boolean(s.DryRun),
		MaxKillsPerMinute: killRate(s.MaxKillsPerMinute), Listen: listenAddress(s.Listen), StateDir: absolutePath(s.StateDir),
	}
	f.Web.ConfigFile, f.Web.PublicStatus = fileName(s.WebConfigFile), boolean(s.WebPublicStatus)
	if f.Log.Level, f.Log.Format = logLevel(s.LogLevel), "text"; s.LogJSON {
		f.Log.Format = "json"
	}
	f.Stalled.After, f.Stalled.Action = positiveSpan(s.StalledAfter), stalledAction(s.StalledAction)
	f.Notify.Desktop = autoBoolean(cmp.Or(s.NotifyDesktop, defaults.NotifyDesktop))
	return f
}

// YAML returns the configuration in full. [Parse] reads it back to one that means the same.
//
// The rules of the packs that come after the user's are written as comments. As entries of rules they would become the
// user's own: tried earlier, counted by alerts, and no longer changed by packs.
func YAML(settings Settings, s *Set) ([]byte, error) {
	f := fileOf(settings)
	f.Notify.Command, f.Packs = s.NotifyCommand, s.packActions
	for _, adopter := range s.Adopters {
		f.Adopters = append(f.Adopters, nameGlob(adopter))
	}
	f.Protect, f.Only = specsOf(s.Protect), specsOf(s.Only)
	later := map[string][]ruleSpec{}
	for _, r := range s.Rules {
		spec := r.spec
		if r.yields() {
			later[r.Pack] = append(later[r.Pack], spec)
			spec.Match = nil
		}
		if !r.yields() || r.given != nil {
			f.Rules = append(f.Rules, spec)
		}
	}
	text, err := dump(f)
	if err != nil {
		return nil, err
	}
	out := bytes.NewBuffer(text)
	out.WriteString("\n# The packs. Their rules that are not above are tried last, in this order.\n")
	for _, p := range builtIn().packs {
		fmt.Fprintf(out, "#\n# %s: %s (%s)\n", p.name, cmp.Or(s.packActions[p.name], p.Action), p.Covers)
		if specs := later[p.name]; specs != nil {
			if text, err = dump(specs); err != nil {
				return nil, err
			}
			for line := range strings.Lines(string(text)) {
				out.WriteString("#   " + line)
			}
		}
	}
	return out.Bytes(), nil
}

func dump[T any](value T) ([]byte, error) {
	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if err := cmp.Or(encoder.Encode(value), encoder.Close()); err != nil {
		return nil, fmt.Errorf("encode the policy: %w", err)
	}
	return out.Bytes(), nil
}

func specsOf(selectors []Selector) (specs []selectorSpec) {
	for _, s := range selectors {
		specs = append(specs, s.spec)
	}
	return specs
}
