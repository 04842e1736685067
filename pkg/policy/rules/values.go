package rules

import "strings"

type flagValue struct{ name, value string }

// processValues holds a process's flags, operands and variables, in which a source looks up its value.
type processValues struct {
	flags    []flagValue
	operands []string
	env      map[string]string
}

// split tells flags from operands. With no grammar, every flag takes a value.
func (grammar *argumentsSpec) split(words []string) processValues {
	if grammar == nil {
		grammar = &argumentsSpec{}
	}
	var c processValues
	for len(words) > 0 {
		word := words[0]
		if word == "--" {
			words = words[1:]
			break
		}
		if !isFlag(word) && bool(grammar.FlagsFirst) {
			break
		}
		words = words[1:]
		if !isFlag(word) {
			c.operands = append(c.operands, word)
			continue
		}
		name, value, joined := strings.Cut(word, "=")
		if !joined && len(words) > 0 && !isFlag(words[0]) && !matchAny(grammar.Switches, name) {
			value = words[0]
			words = words[1:]
		}
		c.flags = append(c.flags, flagValue{name: name, value: value})
	}
	c.operands = append(c.operands, words...)
	return c
}

// get returns the value that the source names. If there is none, problem says why.
func (c processValues) get(s *source) (value, problem string) {
	switch {
	case s == nil:
	case s.Env != "":
		value = c.env[string(s.Env)]
	case s.Position > 0 && int(s.Position) <= len(c.operands):
		value = c.operands[s.Position-1]
	case s.Position < 0 && len(c.operands)+int(s.Position) >= 0:
		value = c.operands[len(c.operands)+int(s.Position)]
	case s.Flag != "":
		seen := false
		for _, flag := range c.flags {
			if flag.name != string(s.Flag) {
				continue
			}
			if seen && flag.value != value {
				return "", "is given twice, with different values"
			}
			value = flag.value
			seen = true
		}
	}
	if value == "" {
		return "", "is missing"
	}
	return value, ""
}

// readEnv reads the variables that any of the sources name, and costs nothing if none does.
func (c *processValues) readEnv(env EnvReader, sources ...*source) (err error) {
	var names []string
	for _, s := range sources {
		if s != nil && s.Env != "" {
			names = append(names, string(s.Env))
		}
	}
	if names != nil {
		c.env, err = env(names)
	}
	return errorIf(err != nil, "its environment: %w", err)
}

func (c processValues) labels(project, stack *source) Labels {
	projectName, _ := c.get(project)
	stackName, _ := c.get(stack)
	return Labels{Project: clip(projectName), Stack: clip(stackName)}
}
