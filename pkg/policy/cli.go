package policy

import (
	"slices"
	"strings"
)

// cliNames covers Nix's wrapper and copies kept by version. It is loose, since a match spares; see isEngine.
var cliNames = globs{"pulumi", ".pulumi-wrapped", "pulumi-[0-9]*", "pulumi-v[0-9]*", "pulumi_*"}

func (c *command) isCLI() bool {
	return cliNames.match(c.program) || (c.interpreted && cliNames.match(baseName(c.script)))
}

// operations maps the CLI's commands that run an engine to their usual names. No other word of its command line is
// ever shown, since it can hold secrets.
var operations = map[string]string{
	"up": "up", "update": "up", "preview": "preview", "pre": "preview", "destroy": "destroy", "down": "destroy",
	"dn": "destroy", "refresh": "refresh", "import": "import", "watch": "watch",
}

// cliGrammar lists the switches that can come before the command, and so must not swallow it.
var cliGrammar = rule{switches: globs{
	"--non-interactive", "--logtostderr", "--logflow", "--emoji", "-e", "--disable-integrity-checking",
	"--fully-qualify-stack-names", "-Q", "--yes", "-y",
}}

// invocation is what the CLI was asked to do.
type invocation struct {
	exactName bool
	operation string
	labels    labels
}

func (c *command) invocation() (found invocation, debugger bool) {
	words := c.args
	if c.interpreted {
		words = c.rest
	}
	found.exactName = c.program == "pulumi" || (c.interpreted && baseName(c.script) == "pulumi")
	values := cliGrammar.splitArguments(words)
	first, _ := values.get(source{position: 1})
	found.operation = operations[first]
	if found.operation == "" && slices.Contains(words, "watch") {
		found.operation = "watch" // behind a switch that is not listed above
	}
	stack, err := values.get(source{flag: "--stack"})
	if err != nil {
		stack, _ = values.get(source{flag: "-s"})
	}
	// The forms are "stack", "organization/stack" and "organization/project/stack".
	parts := strings.Split(stack, "/")
	found.labels.stack = clip(parts[len(parts)-1])
	if len(parts) == 3 {
		found.labels.project = clip(parts[1])
	}
	return found, slices.ContainsFunc(values.flags, func(f flagValue) bool { return f.name == "--attach-debugger" })
}
