package rules

import "slices"

// helperSpec describes a helper: a well-known child, such as an ssh tunnel, that serves its parent and never finishes
// by itself. A helper is ended with its parent, whatever connections and files it has open.
type helperSpec struct {
	Match []matcherSpec `yaml:"match"`
	// MaxOperands is the most operands that the helper can have, or zero for any number. With more, a flag may belong
	// to a command that it runs, as -N does in `ssh host mysql -N`.
	MaxOperands int            `yaml:"max_operands"`
	Arguments   *argumentsSpec `yaml:"arguments"`

	matchers []matcher
}

func (h *helperSpec) fits(c *command) bool {
	if !slices.ContainsFunc(h.matchers, func(m matcher) bool { return m.fits(c) }) {
		return false
	}
	return h.MaxOperands == 0 || len(h.Arguments.split(c.args).operands) <= h.MaxOperands
}

func isHelper(c *command) bool {
	return slices.ContainsFunc(builtIn().helpers, func(h *helperSpec) bool { return h.fits(c) })
}
