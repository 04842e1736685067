package verdict

import (
	"github.com/reaperd/reaperd/pkg/policy/rules"
	"github.com/reaperd/reaperd/pkg/policy/runs"
)

// ruleOf returns the rule that a matched process and its children go by, or nil if a reload has changed it.
//
// One tool's provider can run another tool's provider to do its work, as Pulumi's bridge runs a terraform-provider. If
// the inner one would only be reported, it takes the outer one's action and grace, but still needs its own proof. A
// provider that its own engine started has no rule above it, so this never applies to it.
func (in Input) ruleOf(matched *runs.Leader) *rules.Rule {
	own := matched.RuleIn(in.Rules)
	if own == nil || own.Role != rules.Provider || own.Action != rules.Report {
		return own
	}
	for _, name := range matched.RulesAbove {
		outer := in.Rules.Named(name)
		if outer == nil || outer.Role != rules.Provider || outer.Action != rules.Terminate {
			continue
		}
		embedded := *own
		grace := max(in.graceOf(own), in.graceOf(outer))
		embedded.Action = outer.Action
		embedded.Grace = &grace
		return &embedded
	}
	return own
}
