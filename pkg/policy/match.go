package policy

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The shortest length at which a kernel cuts off a process's name.
const cutOffName = 15

// match is what a rule read from a process. It shares no memory with the arguments, which can be huge and secret.
type match struct {
	rule      *rule
	script    string
	labels    labels
	addresses []address
}

// envReader returns those of the named variables that are set.
type envReader func(names []string) (map[string]string, error)

// Selects reports whether a process deserves a closer look. It is the filter for [scan.Scanner.Watch].
func (p *Policy) Selects(args []string, zombieName string) bool {
	if args == nil {
		return p.ruleOfZombie(zombieName) != nil
	}
	c := parseCommand(args)
	for _, r := range p.rules {
		for i := range r.match {
			if r.match[i].fits(&c) {
				return true
			}
		}
	}
	return c.isCLI()
}

// fits checks every key but env, which costs a read.
func (m *matcher) fits(c *command) bool {
	return (m.program == nil || m.program.match(c.program)) &&
		(m.script == nil || (c.script != "" && m.script.match(c.script))) &&
		(m.module == nil || (c.module != "" && m.module.match(c.module))) &&
		(m.arg == nil || slices.ContainsFunc(c.args, m.arg.match))
}

// ruleOfZombie knows a zombie by its name, for the rules that a program's name alone satisfies.
func (p *Policy) ruleOfZombie(name string) *rule {
	beginsLike := func(pattern string) bool {
		return len(name) >= cutOffName && strings.HasPrefix(literalPrefix(pattern), name)
	}
	for _, r := range p.rules {
		for _, m := range r.match {
			nameAlone := m.script == nil && m.module == nil && m.arg == nil && m.env == ""
			if nameAlone && (m.program.match(name) || slices.ContainsFunc(m.program, beginsLike)) {
				return r
			}
		}
	}
	return nil
}

func (p *Policy) ruleNamed(name string) *rule {
	for _, r := range p.rules {
		if r.name == name {
			return r
		}
	}
	return nil
}

// matchCommand returns nil if no rule matches. With an error, the match names the rule that could not be tried.
func (p *Policy) matchCommand(c *command, env envReader) (*match, error) {
	for _, r := range p.rules {
		for i := range r.match {
			m := &r.match[i]
			if !m.fits(c) {
				continue
			}
			if m.env != "" {
				values, err := env([]string{m.env})
				if err != nil {
					return &match{rule: r}, fmt.Errorf("its environment: %w", err)
				}
				if _, set := values[m.env]; !set {
					continue
				}
			}
			return r.read(m, c, env)
		}
	}
	return nil, nil
}

func (r *rule) read(m *matcher, c *command, env envReader) (*match, error) {
	found := &match{rule: r}
	words := c.args
	if m.script != nil || m.module != nil {
		found.script, words = clip(c.script+c.module), c.rest
	}
	values := r.splitArguments(words)

	var names []string
	for _, s := range r.sources() {
		if s.env != "" {
			names = append(names, s.env)
		}
	}
	if names != nil {
		var err error
		if values.env, err = env(names); err != nil {
			return found, fmt.Errorf("its environment: %w", err)
		}
	}
	project, _ := values.get(r.project)
	stack, _ := values.get(r.stack)
	found.labels = labels{project: clip(project), stack: clip(stack)}
	for _, port := range r.ports {
		text, err := values.get(port.source)
		found.addresses = append(found.addresses, newAddress(port, text, err))
	}
	return found, nil
}

func (r *rule) sources() []source {
	sources := append(make([]source, 0, 4), r.project, r.stack)
	for _, port := range r.ports {
		sources = append(sources, port.source)
	}
	return sources
}

// clip bounds a field that another process chose, and copies it out of the text around it.
func clip(text string) string {
	const longest = 1024
	if len(text) > longest {
		return text[:longest] + "…"
	}
	return strings.Clone(text)
}

type flagValue struct{ name, value string }

// carried holds the places where a process can carry a value.
type carried struct {
	flags    []flagValue
	operands []string
	env      map[string]string
}

func (r *rule) splitArguments(words []string) carried {
	var c carried
	for len(words) > 0 {
		word := words[0]
		if word == "--" {
			words = words[1:]
			break
		}
		if !isFlag(word) && r.flagsFirst {
			break
		}
		words = words[1:]
		if !isFlag(word) {
			c.operands = append(c.operands, word)
			continue
		}
		name, value, joined := strings.Cut(word, "=")
		if !joined && len(words) > 0 && !isFlag(words[0]) && !r.switches.match(name) {
			value, words = words[0], words[1:]
		}
		c.flags = append(c.flags, flagValue{name, value})
	}
	c.operands = append(c.operands, words...)
	return c
}

var (
	errMissing   = errors.New("is missing")
	errAmbiguous = errors.New("is given twice, with different values")
)

func (c carried) get(s source) (string, error) {
	var value string
	switch {
	case s.env != "":
		value = c.env[s.env]
	case s.position > 0 && s.position <= len(c.operands):
		value = c.operands[s.position-1]
	case s.position < 0 && len(c.operands)+s.position >= 0:
		value = c.operands[len(c.operands)+s.position]
	case s.flag != "":
		seen := false
		for _, flag := range c.flags {
			if flag.name != s.flag {
				continue
			}
			if seen && flag.value != value {
				return "", errAmbiguous
			}
			value, seen = flag.value, true
		}
	}
	if value == "" {
		return "", errMissing
	}
	return value, nil
}
