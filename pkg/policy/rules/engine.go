package rules

import (
	"slices"
	"strings"
)

// Engine is a process that starts and owns a run, and what it was asked to do.
type Engine struct {
	Pack string `json:"pack"`
	// Exact is set for the tool's own name. The looser names are for sparing.
	Exact bool `json:"exact,omitempty"`
	// Operation is the only word of the command line that is ever shown, since the others can hold secrets.
	Operation string `json:"operation,omitempty"`
	Labels    Labels `json:"labels,omitzero"`
}

type engineSpec struct {
	Name      string     `yaml:"name"`
	Also      []nameGlob `yaml:"also"`      // other names, loosely, since a match spares
	Exclusive boolean    `yaml:"exclusive"` // not even a user's rule may match it
	// Arguments lists the switches that can come before the command, and so must not swallow it.
	Arguments  *argumentsSpec    `yaml:"arguments"`
	Operations map[string]string `yaml:"operations"` // the commands that run an engine, and their usual names
	Anywhere   []glob            `yaml:"anywhere"`   // operations that count even behind a switch that is not listed
	Stack      []flagName        `yaml:"stack"`      // flags that take [organization/[project/]]stack
	Debugger   []flagName        `yaml:"debugger"`

	pack string
}

func engineNamed(name string) *engineSpec {
	for _, e := range builtIn().engines {
		if name == e.Name || matchAny(e.Also, name) {
			return e
		}
	}
	return nil
}

func engineOf(c *command) *engineSpec {
	if c.interpreted {
		return engineNamed(baseName(c.script))
	}
	return engineNamed(c.program)
}

// EngineNamed knows an engine by the kernel's name for it, for when its arguments cannot be read.
func (*Set) EngineNamed(kernelName string) *Engine {
	if e := engineNamed(kernelName); e != nil {
		return &Engine{Pack: e.pack}
	}
	return nil
}

func (e *engineSpec) read(c *command) (found *Engine, debugger bool) {
	name, words := c.program, c.args
	if c.interpreted {
		name, words = baseName(c.script), c.rest
	}
	values := e.Arguments.split(words)
	first, _ := values.get(&source{Position: 1})
	found = &Engine{Pack: e.pack, Exact: name == e.Name, Operation: e.Operations[first]}
	for _, word := range words {
		if found.Operation == "" && matchAny(e.Anywhere, word) {
			found.Operation = e.Operations[word]
		}
	}
	for _, flag := range e.Stack {
		if stack, problem := values.get(&source{Flag: flag}); problem == "" {
			parts := strings.Split(stack, "/")
			if found.Labels.Stack = clip(parts[len(parts)-1]); len(parts) == 3 {
				found.Labels.Project = clip(parts[1])
			}
			break
		}
	}
	return found, slices.ContainsFunc(values.flags, func(f flagValue) bool { return slices.Contains(e.Debugger, flagName(f.name)) })
}
