package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

func (p *Policy) decodeSelectors(v yamlValue, resolve func(string) string) ([]selector, error) {
	if v.Node == nil {
		return nil, nil
	}
	return decodeList(v, func(entry yamlValue) (selector, error) { return p.decodeSelector(entry, resolve) })
}

func (p *Policy) decodeSelector(v yamlValue, resolve func(string) string) (selector, error) {
	var s selector
	err := v.someFields(yamlFields{
		"user":    decodeInto(&s.user, decodeGlobs(decodeSelectorGlob)),
		"project": decodeInto(&s.project, decodeGlobs(decodeSelectorGlob)),
		"stack":   decodeInto(&s.stack, decodeGlobs(decodeSelectorGlob)),
		"rule":    decodeInto(&s.rule, decodeGlobs(p.decodeRuleGlob)),
		"path":    decodeInto(&s.path, decodeGlobs(decodePathGlob)),
	})
	s.resolvedPath = resolvePathGlobs(s.path, resolve)
	return s, err
}

var (
	unexpandedVariable = regexp.MustCompile(`(^|[^\\])\$[A-Za-z_{]`)
	errVariableInGlob  = errors.New(`variables are not expanded: write the value, or \$ for the character itself`)
)

// decodeSelectorGlob refuses the usual ways to write a valid glob that matches no user, project or stack.
// In protect, such a slip would go unseen until the process was gone.
func decodeSelectorGlob(v yamlValue) (string, error) {
	pattern, err := decodeGlob(v)
	switch {
	case err != nil:
		return "", err
	case unexpandedVariable.MatchString(pattern):
		return "", v.errorf("%q: %w", pattern, errVariableInGlob)
	case strings.HasPrefix(pattern, "^") || strings.Contains(pattern, "|"):
		return "", v.errorf("%q looks like a regular expression: write a glob such as prod*, or a list", pattern)
	case strings.Contains(strings.ReplaceAll(pattern, `\/`, ""), "/"):
		// scan shows project/stack, and Pulumi's own commands take organization/project/stack.
		return "", v.errorf(`%q has a "/": give bare names, as in {project: shop, stack: prod}; \/ is the character itself`, pattern)
	case strings.Contains(pattern, " ") || (strings.Contains(pattern, ",") && !strings.Contains(pattern, "{")):
		return "", v.errorf("%q has a space or a comma: give several names as a list, as in [a, b]; ? matches the character itself", pattern)
	}
	return pattern, nil
}

// decodeRuleGlob refuses a glob that selects no rule, for the same reason.
func (p *Policy) decodeRuleGlob(v yamlValue) (string, error) {
	pattern, err := decodeGlob(v)
	if err != nil {
		return "", err
	}
	if names := p.RuleNames(); !slices.ContainsFunc(names, globs{pattern}.match) {
		return "", v.errorf("%q matches no rule; %s", pattern, suggestOrList(pattern, names))
	}
	return pattern, nil
}

func decodePathGlob(v yamlValue) (string, error) {
	text, err := decodeText(v)
	if err != nil {
		return "", err
	}
	if unexpandedVariable.MatchString(text) {
		return "", v.errorf("%q: %w", text, errVariableInGlob)
	}
	pattern, err := cleanPathGlob(text)
	if err != nil {
		return "", v.errorf("%q: %w", text, err)
	}
	return pattern, nil
}
