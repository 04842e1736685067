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
	f.Web.ConfigFile = fileName(s.WebConfigFile)
	f.Web.PublicStatus = boolean(s.WebPublicStatus)
	f.Log.Level = logLevel(s.LogLevel)
	f.Log.Format = "text"
	if s.LogJSON {
		f.Log.Format = "json"
	}
	f.Stalled.After = positiveSpan(s.StalledAfter)
	f.Stalled.Action = stalledAction(s.StalledAction)
	f.Notify.Desktop = autoBoolean(cmp.Or(s.NotifyDesktop, defaults.NotifyDesktop))
	return f
}

// YAML returns the configuration in full. [Parse] reads it back to one that means the same.
//
// The packs' rules that are tried after the user's are written as comments. If they were written under `rules`, reading
// the text back would make them the user's own. They would then be tried earlier, count for alerts, and no longer
// follow the key `packs`.
func YAML(settings Settings, s *Set) ([]byte, error) {
	f := fileOf(settings)
	f.Notify.Command = s.NotifyCommand
	f.Packs = s.packActions
	for _, adopter := range s.Adopters {
		f.Adopters = append(f.Adopters, nameGlob(adopter))
	}
	f.Protect = specsOf(s.Protect)
	f.Only = specsOf(s.Only)
	later := map[string][]ruleSpec{}
	for _, r := range s.Rules {
		spec := r.spec
		if r.isTriedLast() {
			later[r.Pack] = append(later[r.Pack], spec)
			spec.Match = nil
		}
		if !r.isTriedLast() || r.given != nil {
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
		specs := later[p.name]
		if specs != nil {
			text, err = dump(specs)
			if err != nil {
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
	if err := encoder.Encode(value); err != nil {
		return nil, fmt.Errorf("encode the config: %w", err)
	}
	if err := encoder.Close(); err != nil {
		return nil, fmt.Errorf("encode the config: %w", err)
	}
	return out.Bytes(), nil
}

func specsOf(selectors []Selector) (specs []selectorSpec) {
	for _, s := range selectors {
		specs = append(specs, s.spec)
	}
	return specs
}
