package policy

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/internal/duration"
)

// The encoded types give the keys their order and style. Reading does not use them.
type (
	encodedPolicy struct {
		Interval          string `yaml:"interval"`
		Grace             string `yaml:"grace"`
		TermTimeout       string `yaml:"term_timeout"`
		DryRun            bool   `yaml:"dry_run"`
		MaxKillsPerMinute int    `yaml:"max_kills_per_minute"`
		Listen            string `yaml:"listen"`
		Web               struct {
			ConfigFile   string `yaml:"config_file"`
			PublicStatus bool   `yaml:"public_status"`
		} `yaml:"web"`
		Log struct {
			Level  string `yaml:"level"`
			Format string `yaml:"format"`
		} `yaml:"log"`
		StateDir string `yaml:"state_dir"`
		Stalled  struct {
			After  string `yaml:"after"`
			Action Action `yaml:"action"`
		} `yaml:"stalled"`
		Adopters []string          `yaml:"adopters,flow"`
		Protect  []encodedSelector `yaml:"protect"`
		Only     []encodedSelector `yaml:"only,omitempty"`
		Rules    []encodedRule     `yaml:"rules"`
	}
	encodedSelector struct {
		User    globs `yaml:"user,flow,omitempty"`
		Project globs `yaml:"project,flow,omitempty"`
		Stack   globs `yaml:"stack,flow,omitempty"`
		Rule    globs `yaml:"rule,flow,omitempty"`
		Path    globs `yaml:"path,flow,omitempty"`
	}
	encodedRule struct {
		Name      string            `yaml:"name"`
		Match     []encodedMatcher  `yaml:"match"`
		Arguments *encodedArguments `yaml:"arguments,flow,omitempty"`
		Project   encodedSource     `yaml:"project,flow,omitempty"`
		Stack     encodedSource     `yaml:"stack,flow,omitempty"`
		Proof     struct {
			Ports []encodedPort `yaml:"ports,flow,omitempty"`
			Pipes string        `yaml:"pipes,omitempty"`
		} `yaml:"proof"`
		Action Action `yaml:"action"`
		Grace  string `yaml:"grace,omitempty"`
	}
	encodedMatcher struct {
		Program globs  `yaml:"program,flow,omitempty"`
		Script  globs  `yaml:"script,flow,omitempty"`
		Module  globs  `yaml:"module,flow,omitempty"`
		Arg     globs  `yaml:"arg,flow,omitempty"`
		Env     string `yaml:"env,omitempty"`
	}
	encodedArguments struct {
		Switches   globs `yaml:"switches,omitempty"`
		FlagsFirst bool  `yaml:"flags_first,omitempty"`
	}
	encodedSource struct {
		Flag     string `yaml:"flag,omitempty"`
		Position int    `yaml:"position,omitempty"`
		Env      string `yaml:"env,omitempty"`
	}
	encodedPort struct {
		Name   string        `yaml:"name"`
		Source encodedSource `yaml:",inline"`
		Host   string        `yaml:"host,omitempty"`
	}
)

// YAML returns the policy in full, with every rule. [Parse] reads it back to an equal policy.
func (p *Policy) YAML() ([]byte, error) {
	file := encodedPolicy{
		Interval:          duration.Format(p.Interval),
		Grace:             duration.Format(p.Grace),
		TermTimeout:       duration.Format(p.TermTimeout),
		DryRun:            p.DryRun,
		MaxKillsPerMinute: p.MaxKillsPerMinute,
		Listen:            p.Listen,
		StateDir:          p.StateDir,
		Adopters:          p.adopters,
		Protect:           encodeSelectors(p.protect),
		Only:              encodeSelectors(p.only),
	}
	file.Web.ConfigFile, file.Web.PublicStatus = p.WebConfigFile, p.WebPublicStatus
	file.Log.Level, file.Log.Format = strings.ToLower(p.LogLevel.String()), "text"
	if p.LogJSON {
		file.Log.Format = "json"
	}
	file.Stalled.After, file.Stalled.Action = duration.Format(p.StalledAfter), p.StalledAction
	for _, r := range p.rules {
		file.Rules = append(file.Rules, encodeRule(r))
	}

	var out bytes.Buffer
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	err := encoder.Encode(file)
	if err == nil {
		err = encoder.Close()
	}
	if err != nil {
		return nil, fmt.Errorf("encode the policy: %w", err)
	}
	return out.Bytes(), nil
}

func encodeSelectors(selectors []selector) []encodedSelector {
	var encoded []encodedSelector
	for _, s := range selectors {
		encoded = append(encoded, encodedSelector{User: s.user, Project: s.project, Stack: s.stack, Rule: s.rule, Path: s.path})
	}
	return encoded
}

func encodeRule(r *rule) encodedRule {
	encoded := encodedRule{Name: r.name, Project: encodeSource(r.project), Stack: encodeSource(r.stack), Action: r.action}
	for _, m := range r.match {
		encoded.Match = append(encoded.Match,
			encodedMatcher{Program: m.program, Script: m.script, Module: m.module, Arg: m.arg, Env: m.env})
	}
	// An override that emptied the key must say so, or the built-in value would come back.
	hasArguments := func(other *rule) bool { return other.name == r.name && (other.switches != nil || other.flagsFirst) }
	if hasArguments(r) || slices.ContainsFunc(builtInRules(), hasArguments) {
		encoded.Arguments = &encodedArguments{Switches: r.switches, FlagsFirst: r.flagsFirst}
	}
	for _, p := range r.ports {
		encoded.Proof.Ports = append(encoded.Proof.Ports, encodedPort{Name: p.name, Source: encodeSource(p.source), Host: p.host})
	}
	if r.pipes {
		encoded.Proof.Pipes = "closed"
	}
	if r.grace != nil {
		encoded.Grace = duration.Format(*r.grace)
	}
	return encoded
}

func encodeSource(s source) encodedSource {
	return encodedSource{Flag: s.flag, Position: s.position, Env: s.env}
}
