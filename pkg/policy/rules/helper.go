package rules

import "slices"

// helperSpec describes a well-known child that serves its parent, and never finishes by itself. It goes with that
// parent, whatever connections and files it has.
type helperSpec struct {
	Match []matcherSpec `yaml:"match"`
	// MaxOperands tells the helper's own flags from those of a command that it is to run, as in `ssh host mysql -N`.
	// Zero allows any number.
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
