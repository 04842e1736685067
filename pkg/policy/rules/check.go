package rules

import (
	"cmp"
	"fmt"
	"slices"
)

// check finds the mistakes that involve more than one value. It also gives a default name to a port that has none.
func (spec *ruleSpec) check(path string) error {
	switch {
	case spec.Name == "":
		return errorAt(path, "a rule needs a name")
	case spec.Match != nil && len(spec.Match) == 0:
		return errorAt(path+".match", "the list is empty; to turn a rule off, set action to ignore")
	}
	if err := spec.Project.check(path + ".project"); err != nil {
		return err
	}
	if err := spec.Stack.check(path + ".stack"); err != nil {
		return err
	}
	for i, m := range spec.Match {
		if err := m.check(fmt.Sprintf("%s.match[%d]", path, i)); err != nil {
			return err
		}
	}
	if spec.Proof != nil {
		return spec.Proof.check(path + ".proof")
	}
	return nil
}

func (m matcherSpec) check(path string) error {
	positive := m.Program != nil || m.Script != nil || m.Module != nil || m.Arg != nil
	switch {
	case !positive && m.Env != "":
		return errorAt(path, "env is not enough by itself, because every child process inherits the variable: add program, script, module or arg")
	case !positive:
		return errorAt(path, "the entry is empty: give at least one of arg, module, program, script")
	case m.Script != nil && m.Module != nil:
		return errorAt(path, "no process runs both a script and a module: give each an entry of its own")
	}
	return firstError(
		checkNotEmpty(path+".program", m.Program),
		checkNotEmpty(path+".script", m.Script),
		checkNotEmpty(path+".module", m.Module),
		checkNotEmpty(path+".arg", m.Arg),
		checkNotEmpty(path+".not_arg", m.NotArg),
	)
}

func checkNotEmpty[T ~string](path string, globs []T) error {
	if globs != nil && len(globs) == 0 {
		return errorAt(path, "the list is empty, so it would match nothing")
	}
	return nil
}

func (s *source) check(path string) error {
	if s != nil && (*s == source{} || !slices.Contains([]source{{Flag: s.Flag}, {Position: s.Position}, {Env: s.Env}}, *s)) {
		return errorAt(path, "say where to find the value, with exactly one of flag, position and env")
	}
	return nil
}

func (p *proofSpec) check(path string) error {
	if p.Pipes != nil && !p.Pipes.closed && len(p.Pipes.Lost) == 0 {
		return errorAt(path+".pipes", "name at least one stream: write closed, or {lost: [stdout, stderr]}")
	}
	taken := map[label]bool{}
	for i := range p.Ports {
		port := &p.Ports[i]
		path := fmt.Sprintf("%s.ports[%d]", path, i)
		if err := port.Source.check(path); err != nil {
			return err
		}
		port.Name = cmp.Or(port.Name, "port")
		if taken[port.Name] {
			return errorAt(path, "two ports are called %q: give each its own name", port.Name)
		}
		taken[port.Name] = true
	}
	return nil
}
