package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// Selector is one entry of protect or only.
type Selector struct {
	spec  selectorSpec
	paths Globs // as written, and with symbolic links resolved
}

// Subject is the process that a selector is tried on. Its functions are called only if the answer depends on them.
type Subject struct {
	Rules     []string // for an engine, those of its run's processes
	Labels    Labels
	UID, EUID uint32
	UserName  func(uid uint32) (string, error)
	Directory func() (string, error)
	FoldCase  bool // compare paths without case
}

func compileSelectors(key string, specs []selectorSpec, ruleNames []string, resolve func(string) string) ([]Selector, error) {
	var selectors []Selector
	for i, spec := range specs {
		path := fmt.Sprintf("%s[%d]", key, i)
		err := firstError(
			checkNotEmpty(path+".user", spec.User),
			checkNotEmpty(path+".project", spec.Project),
			checkNotEmpty(path+".stack", spec.Stack),
			checkNotEmpty(path+".rule", spec.Rule),
			checkNotEmpty(path+".path", spec.Path),
		)
		if err != nil {
			return nil, err
		}
		if len(spec.User)+len(spec.Project)+len(spec.Stack)+len(spec.Rule)+len(spec.Path) == 0 {
			return nil, errorAt(path, "the entry is empty: give at least one of path, project, rule, stack, user")
		}
		for _, pattern := range globsOf(spec.Rule) {
			if !slices.ContainsFunc(ruleNames, Globs{pattern}.Match) {
				return nil, errorAt(path+".rule", "%q matches no rule; %s", pattern, suggestOrList(pattern, ruleNames))
			}
		}
		selectors = append(selectors, Selector{spec: spec, paths: withResolved(globsOf(spec.Path), resolve)})
	}
	return selectors, nil
}

// Selects reports whether every key of the selector matches. If a fact that it needs is unknown, it returns false and
// the name of that key. But if any key is known not to match, the answer is a plain no, even when another key is
// unknown.
func (s Selector) Selects(subject Subject) (selected bool, unknownKey string) {
	for _, key := range []struct {
		name  string
		given bool
		test  func() (matches, known bool)
	}{
		{name: "rule", given: s.spec.Rule != nil, test: func() (bool, bool) {
			return slices.ContainsFunc(subject.Rules, func(name string) bool { return matchAny(s.spec.Rule, name) }), true
		}},
		{name: "project", given: s.spec.Project != nil, test: func() (bool, bool) { return matchLabel(s.spec.Project, subject.Labels.Project) }},
		{name: "stack", given: s.spec.Stack != nil, test: func() (bool, bool) { return matchLabel(s.spec.Stack, subject.Labels.Stack) }},
		{name: "user", given: s.spec.User != nil, test: func() (bool, bool) {
			matches, known := s.matchUser(subject, subject.UID)
			effective, effectiveKnown := s.matchUser(subject, subject.EUID)
			return matches, known && effectiveKnown && matches == effective
		}},
		{name: "directory", given: s.spec.Path != nil, test: func() (bool, bool) { return s.matchDirectory(subject) }},
	} {
		if !key.given {
			continue
		}
		if matches, known := key.test(); !known {
			unknownKey = key.name
		} else if !matches {
			return false, ""
		}
	}
	return unknownKey == "", unknownKey
}

// matchLabel also tries the last part of a name such as "acme/prod", since "*" stops at a slash.
func matchLabel(patterns []labelGlob, label string) (matches, known bool) {
	return matchAny(patterns, label) || matchAny(patterns, baseName(label)), label != ""
}

func (s Selector) matchUser(subject Subject, uid uint32) (matches, known bool) {
	if matchAny(s.spec.User, strconv.FormatUint(uint64(uid), 10)) {
		return true, true
	}
	namesGiven := slices.ContainsFunc(s.spec.User, func(g labelGlob) bool { return strings.Trim(string(g), "0123456789") != "" })
	name, err := subject.UserName(uid)
	return err == nil && matchAny(s.spec.User, name), err == nil || !namesGiven
}

func (s Selector) matchDirectory(subject Subject) (matches, known bool) {
	directory, err := subject.Directory()
	matches = matchPath(s.paths, directory)
	for _, pattern := range s.paths {
		matches = matches || (subject.FoldCase && matchPath(Globs{strings.ToLower(pattern)}, strings.ToLower(directory)))
	}
	return matches, err == nil
}

// String gives the entry on one line, as it could be written in the file: {stack: prod*}.
func (s Selector) String() string {
	var keys []string
	add := func(key string, patterns Globs) {
		for i, pattern := range patterns {
			if strings.ContainsAny(pattern, `,[]{}?:#\ "`) || strings.ContainsAny(pattern[:1], "*&!|>'%@`~-") || strings.EqualFold(pattern, "null") {
				patterns[i] = strconv.Quote(pattern)
			}
		}
		list := strings.Join(patterns, ", ")
		if len(patterns) == 1 {
			keys = append(keys, key+": "+list)
		} else if len(patterns) > 1 {
			keys = append(keys, key+": ["+list+"]")
		}
	}
	add("user", globsOf(s.spec.User))
	add("project", globsOf(s.spec.Project))
	add("stack", globsOf(s.spec.Stack))
	add("rule", globsOf(s.spec.Rule))
	add("path", globsOf(s.spec.Path))
	return "{" + strings.Join(keys, ", ") + "}"
}
