package rules

import (
	"slices"
	"strings"
)

// Engine describes a process that starts and owns a run, such as `pulumi up`, and what it was asked to do.
type Engine struct {
	Pack string `json:"pack"`
	// Exact is set if the process has the tool's own name. A merely similar name is enough to leave processes alone,
	// but not to act on.
	Exact bool `json:"exact,omitempty"`
	// Operation is the only word of the command line that is ever shown, since the others can hold secrets.
	Operation string `json:"operation,omitempty"`
	Labels    Labels `json:"labels,omitzero"`
}

type engineSpec struct {
	Name string `yaml:"name"`
	// Also lists other names. They can be loose, because taking a process for an engine only protects others.
	Also []nameGlob `yaml:"also"`
	// Exclusive keeps every rule, even a user's, from matching the engine.
	Exclusive boolean `yaml:"exclusive"`
	// Arguments lists the flags without a value that can come before the command, so that the command is not taken for
	// their value.
	Arguments *argumentsSpec `yaml:"arguments"`
	// Operations maps each command that runs an engine, including its aliases, to its usual name.
	Operations map[string]string `yaml:"operations"`
	// Anywhere lists operations that are recognised at any position, even after a flag that Arguments does not list.
	Anywhere []glob     `yaml:"anywhere"`
	Stack    []flagName `yaml:"stack"` // flags that take [organization/[project/]]stack
	Debugger []flagName `yaml:"debugger"`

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

// EngineNamed recognises an engine by the kernel's short name for the process. It is for a process whose arguments
// cannot be read.
func (*Set) EngineNamed(kernelName string) *Engine {
	e := engineNamed(kernelName)
	if e != nil {
		return &Engine{Pack: e.pack}
	}
	return nil
}

func (e *engineSpec) read(c *command) (found *Engine, debugger bool) {
	name := c.program
	words := c.args
	if c.interpreted {
		name = baseName(c.script)
		words = c.rest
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
		stack, problem := values.get(&source{Flag: flag})
		if problem == "" {
			parts := strings.Split(stack, "/")
			found.Labels.Stack = clip(parts[len(parts)-1])
			if len(parts) == 3 {
				found.Labels.Project = clip(parts[1])
			}
			break
		}
	}
	return found, slices.ContainsFunc(values.flags, func(f flagValue) bool { return slices.Contains(e.Debugger, flagName(f.name)) })
}
